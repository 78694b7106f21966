/** The installer's own decisions, with a script in OpenClaw's place. `npm run test:all -- upstreams` has the real one. */
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { parseEnv } from "node:util";
import { afterEach, beforeEach, expect, test } from "vitest";
import { makeFolder, type Folder } from "#test/support/cli.ts";

const OPENCLAW = `#!/bin/sh
echo "$*" >>calls
case "$1 $2" in
  "config get") exit 1 ;;
  "config patch") cat >patch.json ;;
  "gateway restart") [ -z "$NO_SERVICE" ] || { echo "No service is installed." >&2; exit 1; } ;;
esac
`;

let folder: Folder;
const read = (name: string) => readFileSync(folder.path(name), "utf8");
const install = (env = {}) => folder.run(["integrations", "install", "openclaw", "--command", "./openclaw"], { env });

beforeEach(() => {
  folder = makeFolder();
  folder.write("openclaw", OPENCLAW);
  chmodSync(folder.path("openclaw"), 0o755);
});
afterEach(() => folder.remove());

test("it makes the tokens, keeps them out of argv, makes no allowlist, and restarts OpenClaw", async () => {
  const { stdout, stderr } = await install({ SALLYPORT_URL: "https://gateway.example.com" });
  const { OPENCLAW_BRIDGE_TOKEN: authToken, OPENCLAW_REPLY_TOKEN: replyAuthToken } = parseEnv(read(".env"));
  const config = { authToken, replyAuthToken, replyWebhook: "https://gateway.example.com/hooks/reply" };
  expect(JSON.parse(read("patch.json"))).toEqual({ plugins: { entries: { sallyport: { enabled: true, config } } } });
  expect(statSync(folder.path(".env")).mode & 0o777).toBe(0o600);
  expect(read("calls") + stdout + stderr).not.toMatch(new RegExp(`${authToken}|${replyAuthToken}`));
  expect(read("calls")).toMatch(/gateway restart\n$/);
  expect(stdout).toContain('kind = "openclaw-channel"');
  const plugin = /plugins install (.+) --force/.exec(read("calls"))![1]!;
  expect(readdirSync(plugin).sort()).toEqual(["index.js", "openclaw.plugin.json", "package.json"]);
});

test("it says so when OpenClaw could not be restarted, or is not there", async () => {
  expect((await install({ NO_SERVICE: "1" })).stdout).toContain("Restart OpenClaw yourself: No service is installed.");
  const missing = await folder.run(["integrations", "install", "openclaw", "--command", "./absent"]);
  expect(missing).toMatchObject({ code: 2, stderr: expect.stringContaining("--command") });
});

test("config check finds an endpoint that is the local gateway, and deploy one on loopback", async () => {
  folder.write("sallyport.toml", 'agents = [{ id = "a", kind = "hermes", endpoint = "http://localhost:8787" }]');
  expect(await folder.run(["config", "check"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is this gateway"),
  });
  expect(await folder.run(["deploy", "--dry-run"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('via = "runner"'),
  });
});
