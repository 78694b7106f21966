import path from "node:path";
import { expect, test } from "vitest";
import { layerViolation } from "../../scripts/lint/layers.ts";

test.each([
  ["gateway/api/app.ts", "#protocol/run.ts", undefined],
  ["gateway/api/app.ts", "#runner/runner.ts", "gateway/ may not import runner/"],
  ["gateway/api/app.ts", "../../runner/runner.ts", "gateway/ may not import runner/"],
  ["runner/adapters/registry.ts", "./cli/adapter.ts", undefined],
  ["cli/host/local.ts", "#gateway/worker.ts", "cli/ may not import gateway/"],
  ["protocol/run.ts", "node:fs", "protocol/ does no I/O and runs everywhere"],
  ["protocol/run.ts", "zod", undefined],
  ["test/e2e/a.test.ts", "#gateway/worker.ts", undefined],
])("%s importing %s", (file, specifier, violation) => {
  expect(layerViolation(path.resolve(file), specifier)).toBe(violation);
});
