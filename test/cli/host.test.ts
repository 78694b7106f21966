import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { isListening } from "#cli/host/ports.ts";
import { gatewaySecrets } from "#cli/host/secrets.ts";
import { makeFolder } from "#test/support/cli.ts";

const folder = makeFolder();
let gateway: Awaited<ReturnType<typeof folder.serve>>;

beforeAll(async () => {
  folder.write("sallyport.toml", "");
  gateway = await folder.serve(["gateway"], { env: { SALLYPORT_ADMIN_TOKEN: "a".repeat(40) } });
});
afterAll(() => folder.remove());

async function ask(path: string, headers = {}) {
  const response = await fetch(gateway.url + path, { headers });
  return { status: response.status, body: (await response.text()).replaceAll(path, "PATH") };
}

test.each([
  "/cdn-cgi/handler/scheduled",
  "/cdn-cgi/local/scheduled",
  "/cdn-cgi/local/explorer/api/",
  "/cdn-cgi/local/platform-proxy",
  "/cdn-cgi/mf/reload",
])("Miniflare's %s is a path like any other", async (path) => {
  expect(await ask(path)).toEqual(await ask("/no/such/path"));
});

test.each([
  { "MF-Original-URL": "http://elsewhere.invalid/api/runners" },
  { "MF-Op": "GET", "MF-Op-Secret": "00" },
  { "MF-Route-Override": "another" },
  { "MF-CF-Blob": "{" },
  { "MF-Proxy-Shared-Secret": "wrong" },
])("Miniflare's header %j changes nothing", async (headers) => {
  expect(await ask("/healthz", headers)).toEqual(await ask("/healthz"));
});

test("the Worker is given no secret that it has no use for", () => {
  const config = parseConfig('[[identities]]\nid = "ada"\ntoken_env = "ADA"', "sallyport.toml");
  const env = { ADA: "1", SALLYPORT_ADMIN_TOKEN: "2", ANTHROPIC_API_KEY: "3" };
  expect(gatewaySecrets(config, env)).toEqual({ ADA: "1", SALLYPORT_ADMIN_TOKEN: "2" });
});

test("a port in use is named", async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const { stderr } = await folder.run(["gateway", "--state", "other", "--port", String(port)]);
  server.close();
  expect(stderr).toContain(`Port ${port} is in use`);
});

test("a killed command leaves no workerd, and starts again on the same port and state", async () => {
  const { port } = new URL(gateway.url);
  gateway.child.kill("SIGKILL");
  await expect.poll(() => isListening(Number(port))).toBe(false);
  gateway = await folder.serve(["gateway", "--port", port]);
  expect((await ask("/healthz")).status).toBe(200);
  expect(readdirSync(folder.path(".sallyport/gateway"))).toContain("do");
});
