import { defineConfig } from "vitest/config";

// Time limits only stop a hung test: real containers start slowly on a busy machine.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["test/slow/**"],
    globalSetup: ["test/support/global-setup.ts"],
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // Most tests wait on other processes, so one more than the two cores of a small machine.
    maxWorkers: 3,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
});
