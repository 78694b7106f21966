import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/slow/channels/*.test.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    testTimeout: 120_000,
    // The first run installs Synapse.
    hookTimeout: 900_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
