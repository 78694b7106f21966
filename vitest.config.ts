/** The suites of `npm test`, by what they need. Those that need outside programs are in test/slow/. */
import { defineConfig, type ViteUserConfig } from "vitest/config";

const NEEDS_NOTHING = [
  "test/{protocol,multiplexer,docs,cli/config}/*.test.ts",
  "test/chaos/{faults,tally}.test.ts",
  "test/cli/{init,network,output,save-artifacts}.test.ts",
  "test/console/patch.test.ts",
  "test/gateway/{ledger,markdown,simulation}/*.test.ts",
  "test/gateway/{text,api/live-reply,channels/forges,channels/fuzz,channels/reading,channels/signals,channels/signatures,schedules/timing}.test.ts",
  "test/gateway/conversation/{cancel-grace,continuing,expiry,format-2,format-3,format-4,ledger-feed,shards,outbox-policy,pacer}.test.ts",
  "test/gateway/channels/slack-manifest.test.ts",
  "test/gateway/durable/*.test.ts",
  "test/runner/{dockerfile,download,engine-info,imports,lying-shim,reporter,saved-layers,text,warm-pool}.test.ts",
  "test/runner/adapters/{approval,fuzz,policy,unasked}.test.ts",
  "test/runner/egress/{brokers,client-hello,gate,guide,masker,proxy,secrets,spend,usage}.test.ts",
  "test/runner/egress/{grpc,http2,websocket}.test.ts",
  "test/runner/egress/{paths,rules}.test.ts",
  "test/runner/forges/wording.test.ts",
  "test/runner/presets/downloads.test.ts",
  "test/runner/sandbox/{kubernetes,leftovers}.test.ts",
  "test/scripts/layers.test.ts",
];

const NEEDS_WORKERD = ["test/{gateway,client,console}/**/*.test.ts", "test/cli/channel-setup.test.ts"];

/** A test that is filed in the wrong suite fails, where it would otherwise find the engine. */
const NO_ENGINE = { DOCKER_HOST: "unix:///nonexistent" };

/** Time limits only stop a hung test: real containers start slowly on a busy machine. */
export const PATIENT: ViteUserConfig["test"] = {
  testTimeout: 240_000,
  hookTimeout: 900_000,
  // Most tests wait on other processes, so one more than the two cores of a small machine.
  maxWorkers: 3,
  expect: { poll: { timeout: 60_000, interval: 25 } },
};

export const BUILD_FIRST = ["test/support/global-setup.ts"];

export default defineConfig({
  test: {
    globalSetup: BUILD_FIRST,
    projects: [
      { name: "quick", include: NEEDS_NOTHING, env: NO_ENGINE },
      { name: "workerd", include: NEEDS_WORKERD, exclude: NEEDS_NOTHING, env: NO_ENGINE },
      {
        name: "containers",
        include: ["test/**/*.test.ts"],
        exclude: ["test/slow/**", ...NEEDS_NOTHING, ...NEEDS_WORKERD],
      },
    ].map((suite) => ({ test: { ...PATIENT, ...suite } })),
  },
});
