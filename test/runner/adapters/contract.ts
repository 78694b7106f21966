/** What every adapter owes, checked with the real program in real containers, behind a real gateway. */
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "smol-toml";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startFakeGateway } from "#test/support/fake-gateway.ts";
import { type GitServer, startGitServer } from "#test/support/git-server.ts";
import { call, fail, type Model, MODEL_KEY, say, startModel, TOKENS } from "#test/support/model.ts";
import { png } from "#test/support/platforms/png.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { containersOf, docker } from "#test/support/runner.ts";
import { type Stack, startStack } from "#test/support/stack.ts";
import type { Program } from "./programs.ts";
import { answering, watch } from "./support.ts";

const ADA = "1001";
const BUILD_MS = 900_000;
/** A program may take a minute to start on a busy machine. */
const PATIENTLY = { timeout: 240_000, interval: 250 };
const ORACLE = readFileSync(path.join(import.meta.dirname, "stand-ins/mcp-server.js"), "utf8");

/** For what only some programs have. */
function testIf(applies: unknown, name: string, expectations: () => Promise<void>) {
  test.for(applies ? [name] : [])("%s", () => expectations());
}

export function describeContract(program: Program) {
  let stack: Stack;
  let model: Model;
  let git: GitServer;
  let telegram: FakeTelegram;
  let hooked: string;

  const run = (agent: string, message: string, more = {}, onEvent?) =>
    watch(stack.client, { agent, message, ...more }, onEvent);
  const allowing = (asked?: string[]) => answering(stack.client, "allow", asked);

  beforeAll(async () => {
    [model, git, telegram] = await Promise.all([startModel(), startGitServer(), new FakeTelegram().start()]);
    const hooks = program.hooks("touch /artifacts/hook-ran");
    const app = git.createRepo("acme/app", {
      "a.txt": "one\n",
      "AGENTS.md": "House rule 7.",
      "CLAUDE.md": "House rule 7.",
      "GEMINI.md": "House rule 7.",
      ...(!program.refusesHooks && hooks),
    });
    hooked = git.createRepo("acme/hooked", hooks).url;
    const agent = (id: string, keys: object, from_env = "MODEL_KEY") => ({
      id,
      recipe: program.recipe,
      model: program.model,
      limits: { cpus: 2 },
      approvers: ["requester"],
      brokers: { [program.broker]: { url: model.url + program.base, from_env } },
      ...(program.cannotAsk && { permissions: "all" }),
      // One probe of a program is enough.
      ...(program.acp && { probe: id === "coder" }),
      ...keys,
    });
    const oracle = { command: "node", args: ["--input-type=module", "-e", ORACLE], env: { WORD: "heron" } };
    const agents = [
      agent("coder", { workspace: { repos: [app.url, hooked], token_env: "GIT_TOKEN" } }),
      agent("reader", { warm: 0, permissions: "reads" }),
      agent("resident", { warm: 0, lifetime: "session", mcp_servers: { oracle } }),
      agent("trusting", { warm: 0, trust_workspace: true, workspace: { repos: [hooked], token_env: "GIT_TOKEN" } }),
      agent("locked-out", { warm: 0 }, "WRONG_KEY"),
    ];
    const identities = [{ id: "ada", aliases: [{ channel: "telegram", id: ADA }] }];
    stack = await startStack({
      config: `${stringify({ agents, identities, routing: [{ identity: "ada", default_agent: "coder" }] })}\n${telegram.config()}`,
      env: telegram.env,
      runnerEnv: { MODEL_KEY, WRONG_KEY: "made-up-and-wrong", GIT_TOKEN: git.token },
    });
    telegram.gatewayUrl = stack.url;
  }, BUILD_MS);
  afterAll(() => Promise.all([stack?.stop(), model.stop(), git.stop(), telegram.stop()]));

  /** Sends a command from chat, answers its approval with a button, and gives the run and its patch. */
  async function fromTelegram(command: string, button: "Allow" | "Deny") {
    const seen = telegram.messages.length;
    const news = () => telegram.messages.slice(seen);
    const ended = async () => {
      const [latest] = (await stack.client.listRuns({ identity: "ada", limit: 1 })).runs;
      return latest?.ended_at && latest.id !== previous ? latest : undefined;
    };
    const previous = (await stack.client.listRuns({ identity: "ada", limit: 1 })).runs[0]?.id;
    await telegram.say({ from: ADA, text: program.shell(command) });
    const question = () => news().find(({ buttons }) => buttons.some(({ label }) => label === button));
    await vi.waitUntil(async () => question() ?? (await ended()), PATIENTLY);
    const asked = question();
    expect(asked?.code.map((block) => block.trim()) ?? [], JSON.stringify(await ended())).toEqual(
      program.cannotAsk ? [] : [command],
    );
    if (asked) await telegram.deliver(telegram.click(asked, button, ADA));
    await expect.poll(ended, PATIENTLY).toBeDefined();
    const done = await stack.client.getRun((await ended())!.id);
    expect(done.error).toBeUndefined();
    const patch = () => news().find(({ file }) => file?.name === "changes.patch")?.file;
    if (done.artifacts.length > 0) await vi.waitUntil(patch, PATIENTLY);
    return { ...done, patch: patch()?.bytes.toString() ?? "" };
  }

  describe(`${program.recipe}`, { timeout: 600_000 }, () => {
    test("from Telegram: an allowed command edits the clone, and a new container remembers it and obeys a denial", async () => {
      const edit = "echo two >> a.txt; touch /tmp/first-container; echo edited-$((6*7))";
      const first = await fromTelegram(edit, "Allow");
      expect(first.text).toContain("edited-42");
      expect(first.artifacts.map(({ name }) => name)).toEqual(["changes.patch"]);
      expect(first.patch).toContain(" one\n+two\n");
      expect(first.patch.match(/^diff --git .*/gm)).toEqual(["diff --git a/a.txt b/a.txt"]);
      expect(JSON.stringify(model.heard(program.shell(edit)))).toContain("House rule 7.");

      const look = "test -e /tmp/first-container || paste -sd+ a.txt | tee /tmp/seen";
      const second = await fromTelegram(look, "Allow");
      expect(second.text).toContain("one+two");
      expect(JSON.stringify(model.heard(program.shell(look)))).toContain("edited-42");
      // Each turn is two model calls, and some programs make a third on the side.
      expect([2, 3]).toContain(second.usage!.input_tokens / TOKENS.input);
      const [firstCost, secondCost] = [first, second].map(({ usage }) => usage!.cost_usd ?? 1);
      expect(secondCost! / firstCost!).toSatisfy((ratio) => ratio > 0.6 && ratio < 1.6);
      if (program.cannotAsk) return;

      const denied = await fromTelegram("echo three >> a.txt", "Deny");
      expect(denied).toMatchObject({ status: "succeeded", patch: "" });
      expect(telegram.refusals).toEqual([]);
    });

    test("a cancel stops a running command, closes its call and removes the container", async () => {
      const running = () => containersOf(stack.runner.id).filter((id) => /^\d+ +sleep 987/m.test(topOf(id)));
      const done = await run("coder", program.shell("touch started && sleep 987"), {}, async (event, id) => {
        await allowing()(event, id);
        if (event.type !== "session") return;
        void vi
          .waitUntil(() => running().length > 0, { ...PATIENTLY, interval: 1000 })
          .finally(() => stack.client.cancelRun(id));
      });
      expect(done.status).toBe("cancelled");
      expect(done.calls).toContainEqual(expect.objectContaining({ status: "failed" }));
      expect(done.calls.filter((each) => !/completed|failed/.test(each.status))).toEqual([]);
      expect(running()).toEqual([]);
    });

    test("a bad key fails the run without a round of retries, and names the variable", async () => {
      const done = await run("locked-out", say("Never"));
      expect(done.error).toMatchObject({ code: "upstream_error", message: expect.stringContaining("WRONG_KEY") });
      expect(done.events.at(-1)).toMatchObject({ type: "error", retryable: false });
      expect(
        done.events.filter((event) => event.type === "status" && /retry|reconnect/i.test(event.message ?? "")).length,
      ).toBeLessThan(3);
    });

    test("a model's error is the run's, and never a reply", async () => {
      const done = await run("reader", fail(400));
      expect(done).toMatchObject({
        status: "failed",
        error: { message: expect.stringMatching(/Scripted failure 400|a model call fails/) },
      });
    });

    test('permissions = "reads" refuses a write, without asking anybody', async () => {
      const asked: string[] = [];
      const done = await run("reader", program.shell("echo x > /artifacts/out.txt"), {}, allowing(asked));
      expect(done).toMatchObject({ status: "succeeded", artifacts: [] });
      expect(asked).toEqual([]);
    });

    test("one container takes a session's turns: deltas, an image, an MCP server of its own and an edit", async () => {
      const session = randomUUID();
      const files = [{ name: "a b.png", type: "image/png", data_base64: png(8, 8).toString("base64") }];
      const hello = say("Hello there, in more than one piece of text.");
      const first = await run("resident", `/model other ${hello}`, { session, files });
      expect(first.text).toBe("Hello there, in more than one piece of text.");
      expect(first.said("text").trim()).toBe(first.text);
      expect(first.events).toContainEqual(expect.objectContaining({ type: "session", resumed: false }));
      expect(JSON.stringify(model.heard(hello))).toContain("/inputs/a b.png");
      expect(JSON.stringify(model.heard(hello))).toContain("Your sandbox");

      const second = await run("resident", call("divine", {}), { session }, allowing());
      expect(second.text).toContain("The word is heron");
      expect(second.calls).toContainEqual(
        expect.objectContaining({ status: "completed", output: expect.stringContaining("heron") }),
      );
      if (!program.write) return;

      const asked: string[] = [];
      const third = await run(
        "resident",
        program.write("/artifacts/note.txt", "a new line\n"),
        { session },
        allowing(asked),
      );
      expect(third.artifacts.map(({ name }) => name)).toEqual(["note.txt"]);
      expect(asked.map((subject) => /note\.txt.*a new line/s.test(subject))).toEqual(program.cannotAsk ? [] : [true]);
    });

    test("a session that the program no longer knows starts afresh, with a notice", async () => {
      const gateway = await startFakeGateway();
      const config = {
        ...stack.gateway.config,
        agents: stack.gateway.config.agents.filter(({ id }) => id === "reader"),
      };
      const runner = await stack.addRunner({ config, url: gateway.url, token: gateway.token });
      onTestFinished(() => runner.stop().then(() => gateway.stop()));
      const saved = { state: { id: randomUUID() }, blobs: [] };
      const done = await gateway.run("reader", { message: say("Afresh"), session: { key: "lost", saved } });
      expect(done.error).toBeUndefined();
      expect(done.text).toBe("Afresh");
      expect(done.events).toContainEqual(
        expect.objectContaining({ notice: true, message: expect.stringContaining("afresh") }),
      );
      expect(done.events.findLast(({ type }) => type === "session")).toMatchObject({ resumed: false });
    });

    testIf(program.write && !program.cannotAsk, "an edit inside the clone is asked about too", async () => {
      const asked: string[] = [];
      const done = await run(
        "coder",
        program.write!("/workspace/b.txt", "a new line\n"),
        {},
        answering(stack.client, "deny", asked),
      );
      expect(done).toMatchObject({ status: "succeeded", artifacts: [] });
      expect(asked).toEqual([expect.stringContaining("a new line")]);
    });

    testIf(!program.neverTrusts, "trust_workspace lets the workspace's hooks run", async () => {
      const done = await run("trusting", program.shell("sleep 1; touch /tmp/waited"), {}, allowing());
      expect(done.artifacts.map(({ name }) => name)).toContain("hook-ran");
    });

    testIf(program.refusesHooks, "it does not start in a workspace whose settings it would obey", async () => {
      const done = await run("coder", say("Never"), { workspace: { repo: hooked } });
      expect(done.error?.message).toContain("trust_workspace");
    });
  });
}

/** Empty for a container that has just gone. */
function topOf(id: string) {
  try {
    return docker("top", id, "-o", "pid,args");
  } catch {
    return "";
  }
}
