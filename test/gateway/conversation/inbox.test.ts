import { expect, test } from "vitest";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { ADA, BOB, OLGA, STRANGER, useChat } from "./chat.ts";

const { world, room } = useChat(`
limits = { queued_turns = 2, runner_wait_ms = 600000 }
agents = [{ id = "one", kind = "cli", command = "cat" }, { id = "unserved", kind = "cli", command = "cat", pool = "empty" }]`);

const jobsWith = (text: string) => world.runner.jobs.filter(({ message }) => message.includes(text));

test("a message sent three times, across restarts, runs once and is answered once", async () => {
  const { say, ask, message, texts } = room();
  const [hook] = await say(ADA, "hold thrice");
  const attempt = await world.runner.attemptFor("hold thrice");
  await world.gateway.restart();
  await world.telegram.deliver(hook!);
  await attempt.finish({ text: "the answer" });
  await message(1);
  await world.gateway.restart();
  await world.telegram.deliver(hook!);
  await ask(ADA, "a later turn");
  expect(texts()).toEqual(["the answer", "one answers"]);
  expect(jobsWith("hold thrice")).toHaveLength(1);
});

test("a file that the platform cannot give at the moment is waited for, and its turn keeps its place", async () => {
  const { say, message, texts, group } = room();
  world.runner.onJob = async (attempt) => (attempt.job.files[0] ? String(await attempt.inputFile(0)) : "no file");
  const files = [{ name: "a.txt", type: "text/plain", bytes: Buffer.from("its content"), busy: 1 }];
  await world.telegram.say({ from: ADA, text: "read this", group, mention: true, files });
  await say(ADA, "and then");
  await message(2);
  expect(texts()).toEqual(["its content", "no file"]);
});

test("an unknown sender starts nothing and is told nothing", async () => {
  const { say, ask, texts } = room();
  await say(STRANGER, "let me in");
  await say(STRANGER, "!help");
  await ask(ADA, "known");
  expect(texts()).toEqual(["one answers"]);
  expect(jobsWith("let me in")).toEqual([]);
});

test("turns run one at a time and in order, and past the limit are refused", async () => {
  const { say, ask, message, texts } = room();
  world.runner.onJob = ({ job }) => (job.message === "line 1" ? undefined : job.message);
  for (const text of ["line 1", "line 2", "line 3"]) await say(ADA, text);
  expect(await ask(BOB, "line 4")).toContain("2 messages are already waiting");
  const first = await world.runner.attemptFor("line 1");
  expect(jobsWith("line ")).toHaveLength(1);
  await first.finish({ text: "line 1" });
  await message(4);
  expect(texts().slice(1)).toEqual(["line 1", "line 2", "line 3"]);
});

test("with no runner online the sender is told, and the message waits through a restart", async () => {
  const { ask, message } = room();
  await ask(ADA, "!switch unserved");
  expect(await ask(ADA, "patience")).toContain("No runner is online for unserved");
  await world.gateway.restart();
  const late = await FakeRunner.start(world.gateway, { pool: "empty" });
  expect((await message(3)).text).toBe("unserved got: patience");
  late.stop();
});

test("a failed turn is explained, and does not hold up the next", async () => {
  const { ask } = room();
  world.runner.onJob = () => ({
    error: { code: "timeout", message: "It ran for too long." },
    rejected_artifacts: [{ name: "a", reason: "It is a link." }],
  });
  expect(await ask(ADA, "x")).toMatch(/one failed \(timeout\): It ran for too long\.[^]*a: It is a link\./);
  world.runner.onJob = () => "";
  expect(await ask(ADA, "y")).toBe("one finished with nothing to say.");
});

test("only its sender or an operator stops a run, ahead of the turns that wait", async () => {
  const { say, ask, message } = room();
  await say(ADA, "hold first");
  await say(ADA, "hold second");
  await world.runner.attemptFor("hold first");
  expect(await ask(BOB, "!stop")).toContain("Only its sender or an operator");
  expect(await ask(BOB, "!status")).toMatch(/one for ada: running[^]*Messages in line: 1/);
  expect(await ask(ADA, "!stop")).toBe("Stopped by ada.");
  await world.runner.attemptFor("hold second");
  await say(OLGA, "!stop");
  expect((await message(4)).text).toBe("Stopped by olga.");
  expect(await ask(ADA, "!stop")).toBe("Nothing is running.");
});

test("!stop all starts none of the turns that wait", async () => {
  const { say, message, texts } = room();
  for (const text of ["hold all", "never 1", "never 2"]) await say(ADA, text);
  await world.runner.attemptFor("hold all");
  await say(ADA, "!stop all");
  await message(3);
  expect(texts()).toEqual(Array(3).fill("Stopped by ada."));
  expect(jobsWith("never ")).toEqual([]);
});
