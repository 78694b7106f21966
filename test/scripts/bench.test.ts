import { expect, test } from "vitest";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { BASE_IMAGE, dockerRun, dockerRunArguments } from "../../scripts/bench/docker-run.ts";

test("the benchmark's peer has a flag for each of the runner's restrictions", async () => {
  const args = dockerRunArguments(BASE_IMAGE, containerLimitsSchema.parse({}));
  expect(await dockerRun([...args, "sh", "-c", "cat; ls /sys/class/net; id -u"], "in\n")).toBe("in\nlo\n1000\n");
});
