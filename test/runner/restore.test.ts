import { expect, onTestFinished, test } from "vitest";
import { configOf, shell, startHarness } from "./harness.ts";

test("a session whose download breaks off, wherever it does, is restored whole", async () => {
  const { gateway, stop } = await startHarness(configOf([shell("keeper", { workspace: {} })]));
  onTestFinished(stop);
  const sums = "find . -type f -name 'part*' | sort | xargs cksum | cksum";
  const fill = "mkdir a; head -c 3M /dev/urandom | split -b 100000 - a/part; chmod 400 a/part*";
  const first = await gateway.run("keeper", { message: `${fill}; ${sums}`, session: { key: "s" } });
  gateway.faults.cutsAfter = [1, 70_000, 1_500_000, 3_100_000];
  const second = await gateway.run("keeper", { message: sums, session: { key: "s", saved: first.session } });
  expect([second.error, second.text, gateway.faults.cutsAfter]).toEqual([undefined, first.text, []]);
  expect(second.session!.blobs, "and nothing counts as changed").toEqual(first.session!.blobs);
});
