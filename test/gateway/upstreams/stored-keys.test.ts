import { globSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startGateway } from "#test/support/gateway.ts";
import { FakeA2a } from "#test/support/upstreams/a2a.ts";
import { KEY } from "#test/support/upstreams/upstream.ts";

const config = `agents = [{ id = "one", kind = "cli", command = "cat" }]`;

test("a registered agent's key is in no stored file, and opens only under the same admin token", async () => {
  const remote = new FakeA2a("1.0");
  await remote.start();
  onTestFinished(() => remote.stop());
  const first = await startGateway({ config });
  onTestFinished(() => first.stop());
  const json = { id: "remote", endpoint: remote.url, api_key: KEY };
  await first.client.request("POST", "/api/remote-agents", { json });
  await first.restart();
  await first.client.createRun({ agent: "remote", message: "hello" });
  await expect.poll(() => remote.turns).toHaveLength(1);
  await first.kill();
  const databases = globSync(`${first.stateDir}/gateway/**/*.sqlite*`).map((file) => readFileSync(file, "latin1"));
  expect([databases.join().includes(remote.url), databases.join().includes(KEY)]).toEqual([true, false]);

  const second = await startGateway({ config, stateDir: first.stateDir });
  onTestFinished(() => second.stop());
  const { error } = await second.client.createRun({ agent: "remote", message: "hello", wait: true });
  expect(error?.hint).toContain("Register the agent again");
  expect(await second.client.request("POST", "/api/remote-agents", { json })).toMatchObject({ state: "ready" });
});
