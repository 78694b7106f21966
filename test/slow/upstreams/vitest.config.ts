import { defineConfig } from "vitest/config";

// The programs are large, so they take turns.
export default defineConfig({
  test: {
    // The official A2A SDK as a client is quick, so `npm test` has it too.
    include: ["test/slow/upstreams/*.test.ts", "test/gateway/api/a2a/a2a.test.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 180_000, interval: 200 } },
  },
});
