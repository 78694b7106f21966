import { defineConfig } from "vitest/config";
import { BUILD_FIRST, PATIENT } from "../../../vitest.config.ts";

// One program at a time: some take a gigabyte of memory and both cores to start.
export default defineConfig({
  test: {
    ...PATIENT,
    globalSetup: BUILD_FIRST,
    include: ["test/slow/agents/*.test.ts"],
    maxWorkers: 1,
    testTimeout: 600_000,
  },
});
