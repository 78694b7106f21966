/** How a provider's refusals bear on a run's error. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { webServer } from "../egress/servers.ts";
import { configOf, type Harness, shell, startHarness } from "../harness.ts";

let it: Harness;

beforeAll(async () => {
  const { port } = await webServer(({ url }, response) => response.writeHead(+url.slice(1)).end());
  const brokers = { API: { url: `http://127.0.0.1:${port}`, from_env: "KEY" } };
  it = await startHarness(configOf([shell("sh", { brokers }), shell("brief", { brokers, timeout_ms: 5000 })]), {
    env: { KEY: "made-up-key-0123456789" },
  });
});
afterAll(() => it.stop());

test.for([
  ["401 200", "exit_nonzero", /^The agent exited.*status 3/, undefined],
  ["200 403", "upstream_error", /refused the key in the runner's KEY.*status 3/, undefined],
  ["401 429", "exit_nonzero", /^\S+ is limiting requests.*status 3/, true],
] as const)("a failure after the answers %s is %s", async ([statuses, code, words, retryable]) => {
  const message = `for status in ${statuses}; do curl -s $API/$status; done; exit 3`;
  const { error } = await it.gateway.run("sh", { message });
  expect([error?.code, error?.message, error?.retryable]).toEqual([code, expect.stringMatching(words), retryable]);
});

test("an agent that retries until its time is up has the reason in its error", async () => {
  const { error } = await it.gateway.run("brief", { message: "curl -s --retry 100 --retry-delay 1 $API/429" });
  expect(error).toMatchObject({ code: "timeout", message: expect.stringContaining("HTTP 429"), retryable: true });
});
