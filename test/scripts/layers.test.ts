import path from "node:path";
import { expect, test } from "vitest";
import { cycleViolation, layerViolation } from "../../scripts/lint/layers.ts";

test.each([
  ["gateway/api/app.ts", "#protocol/run.ts", undefined],
  ["gateway/api/app.ts", "#runner/runner.ts", "gateway/ may not import runner/"],
  ["gateway/api/app.ts", "../../runner/runner.ts", "gateway/ may not import runner/"],
  ["runner/adapters/registry.ts", "./cli/adapter.ts", undefined],
  ["cli/host/local.ts", "#gateway/worker.ts", "cli/ may not import gateway/"],
  ["protocol/run.ts", "node:fs", "protocol/ does no I/O and runs everywhere"],
  ["protocol/run.ts", "zod", undefined],
  ["test/e2e/a.test.ts", "#gateway/worker.ts", undefined],
  ["gateway/api/app.ts", "../model/run.ts", undefined],
  ["gateway/model/run.ts", "../text.ts", "gateway/model may not import gateway/text.ts, which is not below it"],
  ["gateway/pool/a.ts", "#gateway/ledger/b.ts", "gateway/pool may not import gateway/ledger, which is not below it"],
  ["gateway/api/app.ts", "../new/a.ts", "gateway/new needs a layer in scripts/lint/layers.ts"],
])("%s importing %s", (file, specifier, violation) => {
  expect(layerViolation(path.resolve(file), specifier)).toBe(violation);
});

test("an import that closes a cycle is refused, with the way round", () => {
  const file = (name: string) => path.resolve(`gateway/model/${name}.ts`);
  const graph = { [file("b")]: [file("d"), file("c")], [file("c")]: [file("a")] };
  const imports = (from: string) => graph[from] ?? [];
  const way = ["a", "b", "c", "a"].map((name) => `gateway/model/${name}.ts`).join(" → ");
  expect(cycleViolation(file("a"), "./b.ts", imports)).toBe(`Import cycle: ${way}`);
  expect(cycleViolation(file("a"), "./d.ts", imports)).toBeUndefined();
});

test("a cycle is found through an import of types alone", () => {
  expect(cycleViolation(path.resolve("gateway/model/turn.ts"), "./run.ts")).toContain("run.ts → gateway/model/turn.ts");
});
