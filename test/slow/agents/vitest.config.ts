import { defineConfig } from "vitest/config";
import usual from "../../../vitest.config.ts";

// One program at a time: some take a gigabyte of memory and both cores to start.
export default defineConfig({
  test: { ...usual.test, include: ["test/slow/agents/*.test.ts"], exclude: [], maxWorkers: 1, testTimeout: 600_000 },
});
