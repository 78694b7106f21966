import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { deployedUrl } from "#cli/deploy/deploy.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startCloudflare } from "#test/support/cloudflare.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const folder = makeFolder();
let cloudflare: Awaited<ReturnType<typeof startCloudflare>>;
/** Stands where the uploaded Worker would answer. */
let gateway: TestGateway;
let env: Record<string, string>;

beforeAll(async () => {
  [cloudflare, gateway] = await Promise.all([startCloudflare(), startGateway({ config: "" })]);
  mkdirSync(folder.path("tmp"));
  env = { ...cloudflare.env, HOME: folder.path("home"), TMPDIR: folder.path("tmp"), NODE_DISABLE_COMPILE_CACHE: "1" };
  folder.write(".env", "ADA_TOKEN=token-of-ada\nPROVIDER_KEY=key-of-the-runner");
  folder.write(
    "sallyport.toml",
    `gateway.public_url = "${gateway.url}"
     identities = [{ id = "ada", token_env = "ADA_TOKEN" }]
     [[agents]]
     id = "cat"
     kind = "cli"
     command = "cat"
     secrets.KEY = { from_env = "PROVIDER_KEY", hosts = ["example.com"] }`,
  );
});

afterAll(async () => {
  cloudflare.stop();
  await Promise.all([gateway.stop(), folder.remove()]);
});

test("wrangler's dry run passes, and nothing changes", async () => {
  const { code, stdout, stderr } = await folder.run(["deploy", "--dry-run"], { env });
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/Total Upload.*env\.CONVERSATION/s);
  expect(stdout).toContain("ADA_TOKEN");
  expect(cloudflare.changes).toEqual([]);
  expect(existsSync(folder.path(".sallyport"))).toBe(false);
});

test(
  "it makes the bucket, uploads the Worker with its own secrets only, pushes the config, and may be repeated",
  { timeout: 300_000 },
  async () => {
    const asAdmin = { env: { ...env, SALLYPORT_ADMIN_TOKEN: gateway.adminToken } };
    const first = await folder.run(["deploy", "--name", "acme"], asAdmin);
    expect(first.code, first.stderr + cloudflare.unknown.join()).toBe(0);
    const { secrets } = cloudflare.workers.get("acme")!;
    expect(secrets).toEqual({
      SALLYPORT_ADMIN_TOKEN: gateway.adminToken,
      SALLYPORT_RUNNER_TOKEN: expect.any(String),
      ADA_TOKEN: "token-of-ada",
    });
    for (const secret of Object.values(secrets)) expect(first.stdout + first.stderr).not.toContain(secret);
    expect(cloudflare.buckets.get("acme-files")![0]).toMatchObject({
      conditions: { prefix: "files/" },
      deleteObjectsTransition: { condition: { maxAge: 8 * 86_400 } },
    });

    const second = await folder.run(["deploy", "--json"], asAdmin);
    expect(second.code, second.stderr + cloudflare.unknown.join()).toBe(0);
    expect(JSON.parse(second.stdout)).toMatchObject({ worker: "acme", url: gateway.url, config_version: 2 });
    expect(cloudflare.workers.get("acme")!.secrets).toEqual(secrets);
    const update = ["rules acme-files", "upload acme"];
    expect(cloudflare.changes).toEqual(["create acme-files", ...update, ...update, "release acme"]);
    expect(cloudflare.unknown).toEqual([]);
    expect(readdirSync(folder.path("tmp"))).toEqual([]);
  },
);

test("from a folder without the Worker's tokens, it does not replace them", async () => {
  const { code, stderr } = await folder.run(["deploy", "--name", "acme", "--state", "elsewhere"], { env });
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("has tokens already") });
});

test("the address is read from wrangler's record", () => {
  const record = '{"type":"wrangler-session"}\n{"type":"deploy","targets":["https://acme.example.workers.dev"]}\n';
  expect(deployedUrl(record)).toBe("https://acme.example.workers.dev");
});
