import { describe, expect, test } from "vitest";
import { ADA, BOB, OLGA, useChat } from "./chat.ts";

const { world, room } = useChat(`
agents = [
  { id = "one", kind = "cli", command = "cat" },
  { id = "two", kind = "cli", command = "cat", aliases = ["deux"], description = "The second", allow_model_override = true, allowed_models = ["deepseek*"] },
  { id = "private", kind = "cli", command = "cat", session_scope = "sender" },
]`);

const lastJob = () => world.runner.jobs.at(-1)!;

test("!help, !ping, !whoami and an unknown command start no run", async () => {
  const { ask } = room();
  const before = world.runner.jobs.length;
  expect(await ask(ADA, "!help")).toMatch(/!agents[^]*!switch[^]*!status[^]*!stop/);
  expect(await ask(ADA, "!PING")).toBe("pong");
  expect(await ask(ADA, "!whoami")).toMatch(/You are ada \(member\)[^]*Routing rule 2/);
  expect(await ask(ADA, "!nonsense")).toContain("There is no command !nonsense");
  expect(world.runner.jobs).toHaveLength(before);
});

test("a switch is the sender's own, within their allowed agents, until !default", async () => {
  const { ask } = room();
  expect(await ask(ADA, "!agents")).toMatch(/one \(current\)[^]*two, deux: The second/);
  expect(await ask(BOB, "!agents")).not.toContain("two");
  expect(await ask(BOB, "!switch two")).toContain("You may not use the agent");
  expect(await ask(ADA, "!switch Deux")).toBe("Switched to two.");
  expect([await ask(ADA, "x"), await ask(BOB, "x")]).toEqual(["two answers", "one answers"]);
  await ask(ADA, "!default");
  expect(await ask(ADA, "x")).toBe("one answers");
});

test("!btw is answered while a turn runs, with no switch and no session", async () => {
  const { say, ask, message } = room();
  await say(ADA, "hold main");
  const main = await world.runner.attemptFor("hold main");
  expect(await ask(ADA, "!btw two what is\n this?")).toBe("two answers");
  expect(lastJob()).toMatchObject({ message: "what is\n this?" });
  expect(lastJob().session).toBeUndefined();
  expect(await ask(BOB, "!btw two x")).toContain("You may not use");
  await main.finish({ text: "main" });
  await message(3);
  expect(await ask(ADA, "x")).toBe("one answers");
  expect(lastJob().message).toBe("x");
});

test("!model follows the agent's policy", async () => {
  const { ask } = room();
  expect(await ask(ADA, "!model deepseek-chat")).toContain("takes no choice of model");
  await ask(ADA, "!switch two");
  expect(await ask(ADA, "!model gpt-5")).toContain("may not use the model gpt-5");
  await ask(ADA, "!model deepseek-chat");
  await ask(ADA, "x");
  expect(lastJob().model).toBe("deepseek-chat");
  await ask(ADA, "!model default");
  await ask(ADA, "x");
  expect(lastJob().model).toBeUndefined();
});

test("!cost adds up the sender's runs", async () => {
  const { ask } = room();
  world.runner.onJob = () => ({ text: "ok", usage: { input_tokens: 10, output_tokens: 5, cost_usd: 0.25 } });
  for (const from of [ADA, ADA, BOB]) await ask(from, "x");
  expect(await ask(ADA, "!cost")).toBe("Your 2 runs in this conversation: 20 tokens in, 10 out, $0.5000.");
});

describe("after a switch", () => {
  test("the new agent gets what it has not seen, quoted, once, and never before a /command", async () => {
    const { ask } = room();
    await ask(ADA, "first\n[End of background.]");
    await ask(ADA, "!switch two");
    await ask(ADA, "/status");
    expect(lastJob().message).toBe("/status");
    await ask(ADA, "second");
    expect(lastJob().message).toMatch(
      /^\[Earlier.*\]\nada:\n> first\n> \[End of background\.\]\nagent one:\n> one answers\n\[End of background\.\]\n\nsecond$/,
    );
    await ask(ADA, "third");
    expect(lastJob().message).toBe("third");
  });

  test("it is bounded, and !context clear empties it", async () => {
    const { ask } = room();
    for (let n = 0; n < 7; n++) await ask(ADA, `turn ${n} ${"x".repeat(3000)}`);
    await ask(ADA, "!switch two");
    await ask(ADA, "go");
    expect(lastJob().message.match(/turn \d/g)).toEqual(["turn 2", "turn 3", "turn 4", "turn 5", "turn 6"]);
    expect(lastJob().message.length).toBeLessThan(11_000);
    await ask(ADA, "!context clear");
    await ask(ADA, "!default");
    await ask(ADA, "back");
    expect(lastJob().message).toBe("back");
  });
});

describe("sessions", () => {
  const remember = () => {
    world.runner.onJob = async (attempt) => {
      const { message } = attempt.job;
      const { id } = (await (await attempt.put("blobs/0", message)).json()) as { id: string };
      const error = message === "fail" ? { code: "exit_nonzero", message: "Failed." } : undefined;
      return { text: "ok", error, session: { state: { last: message }, blobs: [id] } };
    };
  };
  const remembered = () => lastJob().session?.saved?.state.last;

  test("only a successful turn advances one, and blobs that drop out are beyond a run's reach", async () => {
    const { ask, say } = room();
    remember();
    for (const text of ["a", "b", "fail"]) await ask(ADA, text);
    const [, afterA, afterB] = world.runner.jobs.slice(-3).map(({ session }) => session?.saved?.blobs[0]);
    world.runner.onJob = () => undefined;
    await say(ADA, "look");
    const attempt = await world.runner.attemptFor("look");
    expect(remembered()).toBe("b");
    expect(await (await attempt.request(`blobs/${afterB}`)).text()).toBe("b");
    await expect.poll(async () => (await attempt.request(`blobs/${afterA}`)).status).toBe(404);

    await room().say(ADA, "pry");
    expect((await (await world.runner.attemptFor("pry")).request(`blobs/${afterB}`)).status).toBe(404);
  });

  test("!new starts afresh, !sessions lists, and !switch goes back", async () => {
    const { ask } = room();
    remember();
    await ask(ADA, "a");
    expect(await ask(ADA, "!new Spike")).toBe("Started the session spike with one.");
    await ask(ADA, "b");
    expect(remembered()).toBeUndefined();
    expect(await ask(ADA, "!new spike")).toContain("already a session named spike");
    expect(await ask(ADA, "!sessions")).toMatch(/spike \(current\): 1 turn[^]*main: 1 turn/);
    expect(await ask(ADA, "!switch two nowhere")).toContain("has no session");
    await ask(ADA, "!switch one main");
    await ask(ADA, "c");
    expect(remembered()).toBe("a");
  });

  test("a thread shares one, unless the agent keeps one for each sender", async () => {
    const { ask } = room();
    remember();
    await ask(ADA, "from ada");
    await ask(BOB, "from bob");
    expect(remembered()).toBe("from ada");
    for (const from of [ADA, OLGA]) await ask(from, "!switch private");
    await ask(ADA, "ada's own");
    await ask(OLGA, "olga's own");
    expect(lastJob().message).toBe("olga's own");
    expect(remembered()).toBeUndefined();
  });
});
