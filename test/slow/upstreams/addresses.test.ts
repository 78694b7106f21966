/** Names that lead to each kind of address. All of them are this suite's own: see `hosts` and `run`. */
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createAuthority } from "#runner/egress/authority.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const REFUSED = ["loopback", "private", "link-local"];
const authority = await createAuthority("Test internet");
const folder = makeFolder();
const dialled: string[] = [];
const stops: (() => unknown)[] = [];
let gateway: TestGateway;
let callback: string;

/** Fails unless the name's address is one of this machine's. */
async function serve(kind: string) {
  const name = `${kind}.example.test`;
  const server = createServer(await authority.issue(name), (request, response) =>
    request.resume().on("end", () => response.end(JSON.stringify({ text: `Hello from ${kind}` }))),
  );
  server.on("connection", () => dialled.push(kind));
  await once(server.listen(0, (await lookup(name)).address), "listening");
  stops.push(() => server.close().closeAllConnections());
  return `https://${name}:${(server.address() as AddressInfo).port}`;
}

beforeAll(async () => {
  const agents = [...REFUSED, "public"].map(
    async (id) => `{ id = "${id}", kind = "http", endpoint = "${await serve(id)}", signing_secret_env = "SECRET" }`,
  );
  callback = await serve("private");
  const config = `
    agents = [${(await Promise.all(agents)).join(", ")}]
    routing = [{ identity = "admin", default_agent = "public", allowed_agents = ["*"], allowed_deliveries = [{ url = "${callback}", secret_env = "SECRET" }] }]`;
  folder.write("ca.pem", authority.certificate);
  vi.stubEnv("NODE_EXTRA_CA_CERTS", folder.path("ca.pem"));
  gateway = await startGateway({ config, env: { SECRET: "made-up-secret" } });
});
afterAll(() => Promise.all([gateway?.stop(), folder.remove(), ...stops.map((stop) => stop())]));

test.each(REFUSED)("an endpoint whose name leads to a %s address is not dialled", async (agent) => {
  const { error } = await gateway.client.createRun({ agent, message: "x", wait: true });
  expect(error).toMatchObject({ code: "upstream_error", hint: expect.stringContaining('via = "runner"') });
  expect(dialled).toEqual([]);
});

test("a public one is reached, and the gateway's other calls may still go to a private address", async () => {
  const run = await gateway.client.createRun({
    agent: "public",
    message: "x",
    deliver: [{ url: callback }],
    wait: true,
  });
  expect(run.text).toBe("Hello from public");
  await expect.poll(() => dialled).toEqual(["public", "private"]);
});
