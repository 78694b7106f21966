/** Mistakes are planted, several at a time, and doctor must name each with a fix. */
import { chmodSync } from "node:fs";
import { afterAll, describe, expect, test } from "vitest";
import type { Check } from "#protocol/diagnostics.ts";
import { makeFolder } from "#test/support/cli.ts";

const folder = makeFolder();
afterAll(() => folder.remove());

const agent = (id: string, rest = "") => `[[agents]]\nid = "${id}"\nkind = "cli"\ncommand = "cat"\nwarm = 0\n${rest}\n`;
const KEYED = agent("keyed", 'secrets.KEY = { from_env = "PROVIDER_KEY", hosts = ["example.com"] }');

async function expectFindings(expected: RegExp[], env = {}) {
  const { code, stdout } = await folder.run(["doctor", "--json"], { env });
  const faults: Check[] = JSON.parse(stdout).checks.filter((check: Check) => check.status !== "ok");
  const lines = faults.map(({ status, subject, message }) => `${status} ${subject}: ${message}`);
  expect(lines).toEqual(expect.arrayContaining(expected.map((pattern) => expect.stringMatching(pattern))));
  expect(faults.filter((fault) => !fault.fix)).toEqual([]);
  expect(code).toBe(lines.some((line) => line.startsWith("error")) ? 1 : 0);
  return stdout;
}

describe("with nothing running", () => {
  test("no config, and no gateway", () => expectFindings([/error config: There is no/, /error gateway/]));

  test("a misspelt key, a missing agent and a missing file", async () => {
    folder.write("sallyport.toml", `${agent("cat", 'wram = 1\ncopy = ["gone"]')}[[routing]]\ndefault_agent = "dog"`);
    await expectFindings([/wram.*"warm"/, /no agent "dog"/, /copy.*gone/]);
  });

  test("an env file that cannot be read", async () => {
    folder.write(".env", "PROVIDER_KEY: x");
    await expectFindings([/error \.env: line 1/]);
  });

  test("slips in routing and in secrets, and no Docker", async () => {
    const people = ["ada", "bob"].map((id) => `[[identities]]\nid = "${id}"\ntoken_env = "${id.toUpperCase()}"\n`);
    const rule = (who: string) => `[[routing]]\n${who}\ndefault_agent = "keyed"\n`;
    const rules = [rule('identity = "ada"'), rule('identity = "ada"'), rule('group = "ops"')];
    folder.write("sallyport.toml", [KEYED, ...people, ...rules].join(""));
    folder.write(".env", "ADA=hunter2\nBOB=hunter2");
    chmodSync(folder.path(".env"), 0o644);
    const printed = await expectFindings(
      [
        /routing\[1\] never applies/,
        /"ops" is nobody/,
        /No rule matches bob/,
        /warning secret ADA: .*guess/,
        /error secret BOB: .*same value as ADA/,
        /warning \.env: Every user/,
        /error secret PROVIDER_KEY: It is not set/,
        /error docker/,
      ],
      { DOCKER_HOST: `unix://${folder.path("no.sock")}` },
    );
    expect(printed).not.toContain("hunter2");
  });

  test("a missing image, and a runtime that the canary cannot start under", async () => {
    folder.write("sallyport.toml", `runner.runtime = "nonesuch"\n${agent("cat", 'image = "sallyport-absent:1"')}`);
    await expectFindings([/warning image sallyport-absent:1/, /error canary: .*nonesuch/]);
  });
});

describe("with a gateway", () => {
  const CONFIG = `identities = [{ id = "ada", token_env = "ADA" }]\nrouting = [{ default_agent = "cat" }]\n${agent("cat")}`;
  const ADA = "a".repeat(32);

  test("a secret that it lacks, no runner, and a wrong token", async () => {
    folder.write("sallyport.toml", CONFIG);
    folder.write(".env", "");
    chmodSync(folder.path(".env"), 0o600);
    const gateway = await folder.serve(["gateway"]);
    await expectFindings([/error gateway secret ADA/, /error agent cat: No runner/]);
    await expectFindings([/error gateway: .*token is not valid/], { SALLYPORT_TOKEN: "wrong" });
    await gateway.stop();
  });

  test("nothing at all when all is well; then an edit that was not applied, and a key that the runner lacks", async () => {
    folder.write(".env", `ADA=${ADA}`);
    const up = await folder.serve(["up"]);
    expect(await folder.run(["doctor"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Errors: 0. Warnings: 0."),
    });

    folder.write("sallyport.toml", `${CONFIG}timeout_ms = 5\n${KEYED}`);
    await expectFindings([/warning gateway: .*agents\.cat\.timeout_ms/, /warning runner .*differs.*cat/]);
    up.child.kill("SIGHUP");
    await up.prints(/Reloaded/);
    await expectFindings([/error agent keyed: .*PROVIDER_KEY/]);
  });
});
