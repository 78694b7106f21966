import { defineConfig } from "vitest/config";

/** These need nothing more than the rest, but would take `npm test` past 15 minutes. `npm run test:long` runs them. */
export const LONG_TESTS = [
  "test/cli/{channels,deploy,doctor,operate}.test.ts",
  "test/console/*.test.ts",
  "test/runner/adapters/{providers,stand-ins}.test.ts",
  "test/runner/workspace/{repos,sessions,tools}.test.ts",
];

// Time limits only stop a hung test: real containers start slowly on a busy machine.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["test/slow/**", ...LONG_TESTS],
    globalSetup: ["test/support/global-setup.ts"],
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // Most tests wait on other processes, so one more than the two cores of a small machine.
    maxWorkers: 3,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
});
