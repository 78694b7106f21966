/** What is left of a turn that was stopped or crashed, as its sender sees it, and `!undo` and `!diff`. */
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { SallyportError, type ErrorCode } from "#protocol/errors.ts";
import type { Outcome } from "#protocol/job.ts";
import { makeFolder } from "#test/support/cli.ts";
import { FakeRunner, type FakeAttempt } from "#test/support/fake-runner.ts";
import { MODEL_KEY, say as order, startModel } from "#test/support/model.ts";
import { ADA, BOB, OLGA, useChat } from "./chat.ts";

const model = await startModel();
afterAll(() => model.stop());

const WORKSPACE = `workspace = { repos = ["https://git.example/acme/app.git"] }`;
const { world, room } = useChat(
  `
limits = { file_bytes = 4096, progress_after_ms = 600000 }
agents = [
  { id = "one", kind = "cli", command = "cat", ${WORKSPACE} },
  { id = "private", kind = "cli", command = "cat", session_scope = "sender", ${WORKSPACE} },
  { id = "plain", kind = "cli", command = "cat" },
  { id = "model", kind = "openai-compat", endpoint = "${model.url}/v1", model = "m", api_key_env = "MODEL_KEY" },
  { id = "remote", kind = "a2a", endpoint = "${model.url}" },
]`,
  { MODEL_KEY },
);

const failure = (code: ErrorCode, message: string) => new SallyportError(code, message).detail;
const TIMEOUT = failure("timeout", "The agent did not finish within 30 minutes.");
const CRASH = failure("exit_nonzero", "The agent exited with code 1.");

const lastJob = () => world.runner.jobs.at(-1)!;
const isStored = (text: string) => spawnSync("grep", ["-rq", text, world.gateway.stateDir]).status === 0;

/** Uploads a session whose memory and patch both name the turn's message. */
async function save(attempt: FakeAttempt, patch?: string | null) {
  const last = attempt.job.message.split("\n").at(-1)!;
  const blobs = [await attempt.addBlob(`memory of ${last}`)];
  return { state: { last }, blobs, patch: patch === null ? null : await attempt.addPatch(patch ?? `patch of ${last}`) };
}

/** A message's first word says how its turn ends. */
async function play(attempt: FakeAttempt): Promise<Partial<Outcome> | undefined> {
  const word = attempt.job.message.split("\n").at(-1)!.split(" ")[0];
  if (word === "hold") return undefined;
  if (word === "stateless") return { text: "ok" };
  if (word === "discard") return { error: TIMEOUT };
  if (word === "unchanged") return { error: TIMEOUT, kept: true, session: await save(attempt, null) };
  if (word === "huge") return { text: "ok", session: await save(attempt, "x".repeat(5000)) };
  if (word === "old") return { text: "ok", session: { state: {}, blobs: [] } };
  if (word === "slow" || word === "crash") await attempt.addArtifact("changes.patch", "text/x-diff", "so far");
  if (word === "crash") return { error: CRASH };
  const session = attempt.job.session && (await save(attempt));
  return word === "slow" ? { error: TIMEOUT, kept: true, session } : { text: "ok", session };
}

beforeEach(() => {
  world.runner.onJob = play;
  world.runner.obeysCancel = false;
});

/** A room in which `ask` gives an answer's words, and waits for its files too. */
function chat() {
  const { group, say, texts } = room();
  const posts = () => world.telegram.in(group);
  const files = () => posts().flatMap(({ file }) => (file ? [`${file.name}: ${file.bytes.toString()}`] : []));
  const ask = async (from: string, text: string, fileCount = 0) => {
    const before = posts().length;
    await say(from, text);
    await expect.poll(() => posts().length).toBe(before + 1 + fileCount);
    return posts()[before]!.text;
  };
  return { say, texts, files, ask };
}

describe("a turn that does not finish", () => {
  test("after !stop, its work is kept and the next message goes on from it", async () => {
    const { say, ask, texts, files } = chat();
    await say(ADA, "hold the refactor");
    const attempt = await world.runner.attemptFor("hold the refactor");
    await say(ADA, "!stop");
    await expect.poll(() => attempt.directives.next).toBe("cancel");
    await attempt.addArtifact("changes.patch", "text/x-diff", "half");
    await attempt.finish({ error: failure("cancelled", "Cancelled."), kept: true, session: await save(attempt) });
    await expect.poll(files).toEqual(["changes.patch: half"]);
    expect(texts()[0]).toBe(
      "Stopped by ada.\n\nThe work so far is kept. changes.patch has this session's changes, and this turn pushed nothing. Send another message to go on from there, or !undo to drop this turn.",
    );
    await ask(ADA, "go on");
    expect(lastJob().session?.saved?.state).toEqual({ last: "hold the refactor" });
  });

  test.each([
    [
      "unchanged",
      0,
      "unchanged",
      "one was stopped (timeout): The agent did not finish within 30 minutes.\n\nThe work so far is kept. Send another message to go on from there, or !undo to drop this turn.",
    ],
    [
      "!btw slow",
      1,
      "first",
      "one was stopped (timeout): The agent did not finish within 30 minutes.\n\nchanges.patch has the changes so far, and this turn pushed nothing. This run had no session, so another message starts from the beginning. Ask for less at a time, or ask an operator to raise the agent's timeout_ms.",
    ],
    [
      "discard",
      0,
      "first",
      "one failed (timeout): The agent did not finish within 30 minutes.\n\nThis turn's work was not kept. Another message goes on from where the session was before it. Ask for less at a time, or ask an operator to raise the agent's timeout_ms.",
    ],
    [
      "crash",
      1,
      "first",
      "one failed (exit_nonzero): The agent exited with code 1.\n\nchanges.patch has this session's changes up to that point. The session itself is as it was before this turn, so another message goes on without this turn's work.",
    ],
  ])("%s: the sender is told what is left", async (message, fileCount, remembered, words) => {
    const { ask } = chat();
    await ask(ADA, "first");
    expect(await ask(ADA, message, fileCount)).toBe(words);
    await ask(ADA, "next");
    expect(lastJob().session?.saved?.state.last).toBe(remembered);
  });

  test("a handover is given again only if the turn that had it was lost or undone", async () => {
    const { ask } = chat();
    for (const text of ["!switch plain", "stateless background", "!default", "discard", "unchanged"])
      await ask(ADA, text);
    expect(lastJob().message).toContain("> stateless background");
    await ask(ADA, "!undo");
    await ask(ADA, "unchanged");
    expect(lastJob().message).toContain("> stateless background");
    await ask(ADA, "next");
    expect(lastJob().message).toBe("next");
  });
});

describe("an API caller gets the files and the hint", () => {
  const HINT = "this turn pushed nothing. Send another message in the same session to go on from there.";
  const fetched = async (url: string) => (await fetch(url)).text();

  test("from the runs API and `sallyport run --out`", async () => {
    const { client, url, adminToken } = world.gateway;
    const run = await client.createRun({ message: "slow", session: "api", wait: true });
    expect(run).toMatchObject({ status: "failed", error: { code: "timeout", hint: expect.stringContaining(HINT) } });
    expect(await fetched(run.artifacts[0]!.url)).toBe("so far");

    const folder = makeFolder();
    const env = { SALLYPORT_URL: url, SALLYPORT_TOKEN: adminToken };
    const { code, stderr } = await folder.run(["run", "one", "slow", "--session", "cli", "--out", "out"], { env });
    expect([code, stderr]).toEqual([1, expect.stringContaining(HINT)]);
    expect(readFileSync(folder.path("out/changes.patch"), "utf8")).toBe("so far");
    await folder.remove();
  });

  test("from the OpenAI API, whose history is then not given again", async () => {
    const client = new OpenAI({ baseURL: `${world.gateway.url}/v1`, apiKey: world.gateway.adminToken });
    const send = (content: string) =>
      client.chat.completions.create(
        {
          model: "one",
          messages: [
            { role: "user", content: "long ago" },
            { role: "assistant", content: "Noted" },
            { role: "user", content },
          ],
        },
        { headers: { "x-session-id": "openai" } },
      );
    const { message } = await send("slow").catch((error) => error);
    expect(message).toContain(HINT);
    expect(await fetched(/\[changes\.patch\]\((\S+)\)/.exec(message)![1]!)).toBe("so far");
    expect(lastJob().message).toContain("long ago");
    await send("next");
    expect(lastJob().message).toBe("next");
  });

  test("from A2A", async () => {
    const message = { messageId: "1", role: "user", kind: "message", parts: [{ kind: "text", text: "slow" }] };
    const response = await fetch(`${world.gateway.url}/a2a/one`, {
      method: "POST",
      headers: { authorization: `Bearer ${world.gateway.adminToken}`, "content-type": "application/json" },
      body: JSON.stringify({
        jsonrpc: "2.0",
        id: 1,
        method: "message/send",
        params: { message, configuration: { blocking: true } },
      }),
    });
    const { result } = await response.json();
    expect(result.status.message.parts[0].text).toContain(HINT);
    expect(await fetched(result.artifacts[0].parts[0].file.uri)).toBe("so far");
  });
});

describe("!undo", () => {
  test("goes back one saved turn, and jobs name what was thrown away until another is saved", async () => {
    const { ask, say } = chat();
    expect(await ask(ADA, "!undo")).toContain("nothing to undo");
    for (const text of ["a", "unchanged b", "stateless c", "discard"]) await ask(ADA, text);
    expect(await ask(ADA, "!undo")).toBe(
      "Undid the last turn that was saved: unchanged b. The session with one is as it was before that turn. If that turn pushed anything, it stays on the branch until a later turn pushes.",
    );
    expect(await ask(ADA, "!undo")).toContain("goes back one turn only");
    expect(await ask(ADA, "!sessions")).toContain("1 turn,");
    await ask(ADA, "stateless");
    expect(await ask(ADA, "!undo")).toContain("goes back one turn only");

    await say(ADA, "hold after undo");
    const attempt = await world.runner.attemptFor("hold after undo");
    const { saved, undone } = attempt.job.session!;
    expect([saved?.state, undone]).toEqual([{ last: "a" }, { last: "unchanged b" }]);
    expect(await (await attempt.request(`blobs/${saved!.blobs[0]}`)).text()).toBe("memory of a");
    expect(await ask(ADA, "!undo")).toContain("is running or waiting");
    await attempt.finish({ text: "ok", session: await save(attempt) });
    await say(ADA, "hold once more");
    expect((await world.runner.attemptFor("hold once more")).job.session?.undone).toBeUndefined();
  });

  test("of the first turn leaves an empty session, and no other agent is told of that turn", async () => {
    const { ask } = chat();
    await ask(ADA, "a");
    expect(await ask(ADA, "!undo")).toContain("is empty again");
    await ask(ADA, "stateless");
    expect(lastJob().session).toEqual({ key: expect.any(String), undone: { last: "a" } });
    await ask(ADA, "!switch plain");
    await ask(ADA, "x");
    expect(lastJob().message).not.toContain("> a\n");
  });

  test("only the blobs of the session and of the turn before it stay in storage", async () => {
    const { ask } = chat();
    const [a, b, c] = [randomUUID(), randomUUID(), randomUUID()];
    const stored = () => [a, b, c].map((id) => [isStored(`memory of ${id}`), isStored(`patch of ${id}`)].join());
    for (const text of [a, b, c]) await ask(ADA, text);
    await expect.poll(stored).toEqual(["false,false", "true,true", "true,true"]);
    await ask(ADA, "!undo");
    await expect.poll(stored).toEqual(["false,false", "true,true", "false,false"]);
  });

  test("is for the turn's sender or an operator, and reaches nobody's own session", async () => {
    const { ask } = chat();
    await ask(ADA, "a");
    expect(await ask(BOB, "!undo")).toBe("Only its sender, ada, or an operator may undo the last turn.");
    expect(await ask(OLGA, "!undo")).toContain("Undid");
    for (const from of [ADA, OLGA]) await ask(from, "!switch private");
    await ask(ADA, "mine");
    expect(await ask(OLGA, "!undo")).toContain("nothing to undo");
    expect(await ask(OLGA, "!diff")).toBe("This session has no changes.");
  });

  test("takes an exchange out of a plain model's history, and refuses for an agent with its own memory", async () => {
    const { ask } = chat();
    for (const text of ["!switch model", `apples ${order("1")}`, `pears ${order("2")}`]) await ask(ADA, text);
    expect(await ask(ADA, "!undo")).toContain("Undid");
    await ask(ADA, `plums ${order("3")}`);
    expect(model.calls.at(-1)!.body.match(/apples|pears|plums/g)).toEqual(["apples", "plums"]);
    await ask(ADA, "!switch remote");
    expect(await ask(ADA, "!undo")).toBe("remote keeps its own memory, so a turn cannot be undone from here.");
  });
});

describe("!diff", () => {
  test("follows the session through !undo, and says why when it has nothing to send", async () => {
    const { ask, files } = chat();
    expect(await ask(ADA, "!diff")).toBe("This session has no changes.");
    for (const text of ["a", "huge"]) await ask(ADA, text);
    expect(await ask(ADA, "!diff")).toContain("too large to send: they have 4.9 KiB, and a file may have 4.0 KiB");
    await ask(ADA, "!undo");
    expect(await ask(BOB, "!diff", 1)).toBe("This session's changes so far.");
    expect(files()).toEqual(["changes.patch: patch of a"]);
    await ask(ADA, "unchanged");
    expect(await ask(ADA, "!diff")).toBe("This session has no changes.");
    await ask(ADA, "old");
    expect(await ask(ADA, "!diff")).toContain("an older runner saved its last turn");
    await ask(ADA, "!switch plain");
    expect(await ask(ADA, "!diff")).toContain("plain works on no repository");
  });

  test("sends what the session had when it was asked, though the session moves on before delivery", async () => {
    const { ask, say, files } = chat();
    const [a, b, c, d] = [randomUUID(), randomUUID(), randomUUID(), randomUUID()];
    await ask(ADA, a);
    const { promise, resolve } = Promise.withResolvers<void>();
    world.telegram.stalled = promise;
    for (const text of ["!ping", "!diff", b, c, d]) await say(ADA, text);
    await world.runner.attemptFor(d);
    await expect.poll(() => isStored(`memory of ${a}`)).toBe(false);
    world.telegram.stalled = undefined;
    resolve();
    await expect.poll(files).toEqual([`changes.patch: patch of ${a}`]);
  });
});

test("a session's next turn goes to the runner that lists it, among as many as a runner may list", async () => {
  const { client } = world.gateway;
  await client.createRun({ message: "a", session: "placed", wait: true });
  const { key } = lastJob().session!;
  const other = await FakeRunner.start(world.gateway, { concurrency: 1 });
  const others = Array.from({ length: 99 }, (_, n) => key.slice(0, -2) + String(n).padStart(2, "x") + "x");
  other.send({ type: "warm", agents: {}, sessions: [...others, key] });
  await expect
    .poll(async () => (await client.createRun({ message: "b", session: "placed", wait: true })).text)
    .toBe("one got: b");
  expect(other.offers.at(-1)?.session).toBe(key);
  other.stop();
});
