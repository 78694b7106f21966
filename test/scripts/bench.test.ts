import { expect, test } from "vitest";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE } from "#test/support/runner.ts";
import { dockerRun, dockerRunArguments } from "../../scripts/bench/peers/docker-run.ts";
import { report } from "../../scripts/bench/report.ts";

test("the benchmark's peer has a flag for each of the runner's restrictions", async () => {
  const args = dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({}));
  expect(await dockerRun([...args, "sh", "-c", "cat; ls /sys/class/net; id -u"], "in\n")).toBe("in\nlo\n1000\n");
});

const figure = (...values: number[]) => ({ label: "work", unit: "ms", values });

test.each([
  [{ ours: figure(1, 1, 9), peer: figure(10, 10, 10), target: { atMost: 0.12 } }, true],
  [{ ours: figure(1, 2, 2), peer: figure(10, 10, 10), target: { atMost: 0.12 } }, false],
  [{ ours: figure(1, 1, 9), peer: figure(10, 10, 10), target: { atMost: 0.12 }, tailTarget: { atMost: 0.25 } }, false],
  [{ ours: figure(6), peer: figure(10), target: { atLeast: 0.7 } }, false],
  [{ ours: figure(NaN), peer: figure(10), target: { atLeast: 0.7 } }, false],
  [{ ours: figure(121), target: { atMost: 120 } }, false],
  [{ ours: figure(121), peer: figure(1) }, true],
])("%#: a result meets its targets only if every one holds", (result, met) => {
  expect(report(result)).toBe(met);
});
