import { readdirSync, readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";

const shell = (id: string, script: string) =>
  `\n[[agents]]\nid = "${id}"\nkind = "artifact-cli"\ncommand = "sh"\nwarm = 0\nargs = ["-c", '''${script}''']\n`;

const folder = makeFolder();
let config: string;
let up: Awaited<ReturnType<typeof folder.serve>>;

beforeAll(async () => {
  await folder.run(["init"]);
  // The message is the script.
  config = readFileSync(folder.path("sallyport.toml"), "utf8") + shell("sh", 'eval "$(cat)"');
  folder.write("sallyport.toml", config);
  up = await folder.serve(["up"]);
});
afterAll(() => folder.remove());

async function startRunning(script: string) {
  const run = folder.start(["run", "sh", `echo begun >&2; ${script}`, "--verbose"]);
  await run.prints(/begun/);
  return run;
}

describe("after init and up", () => {
  test("run does the main job with nothing set", async () => {
    const { code, stderr } = await folder.run(["run", "brief", "Tide pools", "--out", "out"]);
    expect(code, stderr).toBe(0);
    expect(readdirSync(folder.path("out")).sort()).toEqual(["brief.md", "cover.png", "intro.wav"]);
    expect(readFileSync(folder.path("out/cover.png")).subarray(1, 4).toString()).toBe("PNG");
  });

  test("a second runner on the state folder is refused, and the first goes on", async () => {
    const run = await startRunning("sleep 4; echo unharmed");
    const saved = readFileSync(folder.path(".sallyport/local.env"), "utf8");
    for (const command of [["runner"], ["up", "--port", "0"]]) {
      const { code, stderr } = await folder.run(command);
      expect([code, stderr]).toEqual([1, expect.stringMatching(/A runner is using .*\.sallyport\.\n.*--state/)]);
    }
    expect(await run.ended).toMatchObject({ code: 0, stdout: "unharmed\n" });
    expect(readFileSync(folder.path(".sallyport/local.env"), "utf8")).toBe(saved);
  });

  test("the tokens are their owner's alone, and in no log", () => {
    const file = folder.path(".sallyport/local.env");
    expect(statSync(file).mode & 0o777).toBe(0o600);
    const tokens = readFileSync(file, "utf8").match(/[0-9a-f]{64}/g)!;
    expect(tokens).toHaveLength(2);
    for (const token of tokens) expect(JSON.stringify(up.printed)).not.toContain(token);
    expect(readFileSync(folder.path(".gitignore"), "utf8")).toBe(".env\n.sallyport/\n");
  });

  test("the text may come from stdin, and a pipe gets the reply alone", async () => {
    expect(await folder.run(["run", "shout"], { input: "quiet\n" })).toMatchObject({ code: 0, stdout: "QUIET\n" });
  });

  test("a file goes in, and --json gives the run", async () => {
    folder.write("notes é.txt", "from a file");
    const run = await folder.json(["run", "sh", 'cat "$SALLYPORT_INPUT_DIR"/notes*', "--file", "notes é.txt"]);
    expect(run).toMatchObject({ status: "succeeded", text: "from a file" });
    await up.prints(new RegExp(`"run_id":"${run.id}".*A run ended`));
  });

  test("an agent cannot steer the terminal", async () => {
    const script = String.raw`printf 'a\033]0;title\007\033[2Jb\r\302\233!' | tee /dev/stderr`;
    const { stdout, stderr } = await folder.run(["run", "sh", script, "--verbose"]);
    expect(stdout).toMatch(/^ab/);
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  });

  test.each([
    ["a failed run", ["run", "sh", "exit 3"], {}, 1, "exit_nonzero"],
    ["a second init", ["init"], {}, 1, "exists already"],
    ["a second gateway on the same state", ["gateway", "--port", "0"], {}, 1, "--state"],
    ["an unknown agent", ["run", "nobody", "hi"], {}, 2, "nobody"],
    ["an unknown option", ["run", "sh", "--outt", "x"], {}, 2, "Did you mean --out?"],
    ["a missing file", ["run", "sh", "hi", "--file", "gone"], {}, 2, "There is no file gone"],
    ["a wrong token", ["run", "sh", "hi"], { SALLYPORT_TOKEN: "wrong" }, 4, "token"],
  ])("%s has its exit code", async (_, args, env, code, words) => {
    expect(await folder.run(args, { env })).toMatchObject({ code, stderr: expect.stringContaining(words) });
  });

  test("the saved token goes to no other address", async () => {
    const { stderr } = await folder.run(["run", "sh", "hi"], { env: { SALLYPORT_URL: `${up.url}/other` } });
    expect(stderr).toContain("There is no token");
  });

  test("Ctrl-C in run cancels the run", async () => {
    const run = await startRunning("sleep 100");
    run.child.kill("SIGINT");
    expect(await run.ended).toMatchObject({ code: 130, stderr: expect.stringContaining("(cancelled)") });
  });
});

describe("signals", () => {
  test("SIGHUP keeps the config if the new one is wrong, and else takes it without losing a run", async () => {
    folder.write("sallyport.toml", `${config}wram = 1`);
    up.child.kill("SIGHUP");
    await up.prints(/The config stays as it was.*wram/);

    const run = await startRunning("sleep 2; echo kept");
    folder.write(".env", `ADA_TOKEN=${"a".repeat(40)}`);
    const ada =
      '[[identities]]\nid = "ada"\ntoken_env = "ADA_TOKEN"\n[[routing]]\nidentity = "ada"\ndefault_agent = "new"';
    folder.write("sallyport.toml", config + shell("new", "echo fresh") + ada);
    up.child.kill("SIGHUP");
    await up.prints(/Reloaded the config/);
    expect(await run.ended).toMatchObject({ code: 0, stdout: "kept\n" });
    const asAda = { env: { SALLYPORT_TOKEN: "a".repeat(40) } };
    expect(await folder.json(["run", "new", "hi"], asAda)).toMatchObject({ identity: "ada", text: "fresh" });
  });

  test("the first lets a run finish", async () => {
    const run = await startRunning("sleep 2; echo finished");
    up.child.kill("SIGTERM");
    expect(await run.ended).toMatchObject({ code: 0, stdout: "finished\n" });
    expect((await up.ended).code).toBe(0);
    expect((await folder.run(["run", "sh", "hi"])).code).toBe(3);
  });

  test("the second ends it, with gateway and runner apart", async () => {
    await folder.serve(["gateway"]);
    const runner = folder.start(["runner"]);
    const run = await startRunning("sleep 100");
    runner.child.kill("SIGTERM");
    await runner.prints(/Letting runs finish/);
    runner.child.kill("SIGTERM");
    expect((await runner.ended).code).toBe(0);
    expect((await run.ended).code).not.toBe(0);
  });

  test("an operator can drain a runner from afar", async () => {
    const runner = folder.start(["runner", "--json"]);
    const [, id] = await runner.prints(/"runner_id":"([^"]+)","msg":"Ready"/);
    expect((await folder.run(["runners", "list"])).stdout).toMatch(new RegExp(`${id} +default +online`));
    await folder.json(["runners", "drain", id!]);
    expect((await runner.ended).code).toBe(0);
  });
});
