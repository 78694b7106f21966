/** What every kind of HTTP agent must do, through real workerd. A kind's traits say what its protocol allows. */
import { describe, expect, test } from "vitest";
import { HTTP_CAPABILITIES } from "#protocol/config/http-agent.ts";
import type { Diagnostics } from "#protocol/diagnostics.ts";
import { FakeA2a } from "#test/support/upstreams/a2a.ts";
import { FakeHermes } from "#test/support/upstreams/hermes.ts";
import { FakeOpenClawBridge, FakeOpenClawHooks } from "#test/support/upstreams/openclaw.ts";
import { FakePaperclip } from "#test/support/upstreams/paperclip.ts";
import { KEY, SECRET, type FakeUpstream } from "#test/support/upstreams/upstream.ts";
import { FakeIronClaw, FakeOpenAi, FakeService, FakeZeroClaw } from "#test/support/upstreams/webhooks.ts";
import { useGateway } from "./fixture.ts";

type Trait = "replies" | "sessions" | "stops" | "handle" | "files_out" | "model" | "probe";

const KINDS: [string, FakeUpstream, Trait[]][] = [
  ["openai", new FakeOpenAi(), ["replies", "sessions", "stops", "model", "probe"]],
  ["service", new FakeService(), ["replies", "sessions", "handle", "files_out", "model"]],
  ["hermes", new FakeHermes(), ["replies", "sessions", "stops", "handle", "model", "probe"]],
  ["hermes-without-runs", new FakeHermes(false), ["replies", "sessions", "model", "probe"]],
  ["ironclaw", new FakeIronClaw(), ["replies", "sessions", "probe"]],
  ["zeroclaw", new FakeZeroClaw(), ["replies", "sessions", "probe"]],
  ["bridge", new FakeOpenClawBridge(), ["replies", "sessions", "stops", "handle", "files_out", "probe"]],
  ["hook", new FakeOpenClawHooks(), ["sessions", "model", "probe"]],
  ["a2a-0.3", new FakeA2a("0.3"), ["replies", "sessions", "stops", "handle", "files_out", "probe"]],
  ["a2a-1.0", new FakeA2a("1.0"), ["replies", "sessions", "stops", "handle", "files_out", "probe"]],
  ["a2a-0.3-without-card", new FakeA2a("0.3", false), ["replies", "sessions", "stops", "handle", "files_out", "probe"]],
  ["paperclip", new FakePaperclip(), ["replies", "stops", "handle", "files_out", "probe"]],
];

const having = (trait: Trait) => KINDS.filter(([, , traits]) => traits.includes(trait));
const wrongKey = (fake: FakeUpstream) => ({
  ["api_key_env" in fake.settings() ? "api_key_env" : "signing_secret_env"]: "WRONG",
});

const world = useGateway(
  KINDS.map(([, fake]) => fake),
  () =>
    [
      ...KINDS.map(([id, fake, traits]) => fake.config(id, { allow_model_override: traits.includes("model") })),
      ...having("probe").map(([id, fake]) => fake.config(`${id}-wrong`, wrongKey(fake))),
    ].join("\n"),
);

test("every kind is under contract", () => {
  expect(new Set(KINDS.map(([, fake]) => fake.settings().kind))).toEqual(new Set(Object.keys(HTTP_CAPABILITIES)));
});

describe.each(KINDS)("%s", (agent, fake, traits) => {
  test("is given the text and the files, and its transcript ends with the reply", async () => {
    const message = 'Say "héllo" 👋\n`$(x)`';
    const files = [{ name: "notes.txt", type: "text/plain", data_base64: btoa("my notes") }];
    const { turn, run } = await world.exchange(fake, { agent, message, files }, { text: "Héllo 👋" });
    expect(turn).toMatchObject({ text: expect.stringContaining(message), files: [{ text: "my notes" }] });
    const text = traits.includes("replies")
      ? "Héllo 👋"
      : "OpenClaw has taken the task. Its answer will appear in OpenClaw, not here.";
    expect(run).toMatchObject({ status: "succeeded", identity: "admin", text, artifacts: [] });
    const events = await world.events(run.id);
    expect(events.at(-1)).toMatchObject({ type: "result", text });
    expect(JSON.stringify([events, world.gateway.logs])).not.toMatch(new RegExp(`${KEY}|${SECRET}`));
  });

  test("a failure that comes with HTTP 200 fails the run", async () => {
    const { run } = await world.exchange(fake, { agent, message: "x" }, { failure: "The model is down" });
    expect(run).toMatchObject({ status: "failed", text: "", error: { code: "upstream_error" } });
  });

  test("a redirect is not followed", async () => {
    fake.fault = "redirect";
    const { error } = await world.client.createRun({ agent, message: "x", wait: true });
    expect(error?.message).toContain("not followed");
    expect(fake.paths).not.toContain("/moved");
  });

  test("work whose answer was lost is not sent again", async () => {
    fake.fault = "drop";
    const { error } = await world.client.createRun({ agent, message: "x", wait: true });
    expect(error?.message).toContain("not sent again");
    expect(fake.turns).toHaveLength(1);
  });

  test("a cancel ends the run, and stops the work or says that it may go on", async () => {
    const { id, turn } = await world.begin(fake, { agent, message: "x" });
    if (traits.includes("handle")) await world.confirmed(id);
    await world.client.cancelRun(id);
    expect((await world.endOf(id)).status).toBe("cancelled");
    await expect.poll(() => turn.stopped).toBe(traits.includes("stops"));
    expect(JSON.stringify(await world.events(id)).includes("may go on")).toBe(!traits.includes("stops"));
  });
});

test.each(having("sessions"))("%s continues a session, and keeps sessions apart", async (agent, fake) => {
  const say = async (message: string, session?: string) =>
    (await world.exchange(fake, { agent, message, session }, { text: "ok" })).turn;
  const first = await say("first", `${agent}:one`);
  const second = await say("second", `${agent}:one`);
  const strangers = [await say("other", `${agent}:two`), await say("aside")];
  expect(second.history ?? ["first", "ok"]).toEqual(["first", "ok"]);
  expect(second.session).toBe(first.session);
  expect(second.session ?? second.history).toBeDefined();
  for (const { session, history = [] } of strangers)
    expect([session ?? "none", history]).toEqual([expect.not.stringContaining(first.session ?? "\0"), []]);
});

test.each(having("files_out"))("%s returns files", async (agent, fake) => {
  const { run } = await world.exchange(
    fake,
    { agent, message: "x" },
    { text: "Here", files: [{ name: "../report.txt", text: "figures" }] },
  );
  expect(run).toMatchObject({ text: "Here", artifacts: [{ name: "report.txt" }] });
  expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("figures");
});

test.each(having("model"))("%s is told the chosen model", async (agent, fake) => {
  expect((await world.exchange(fake, { agent, message: "x", model: "large" }, { text: "ok" })).turn.model).toBe(
    "large",
  );
});

test("a probe finds a refused key, and starts no work", async () => {
  const { agents } = await world.client.request<Diagnostics>("GET", "/api/diagnostics");
  const refused = { state: "unreachable", detail: expect.stringContaining("refused our credentials") };
  expect(agents).toMatchObject([
    ...KINDS.map(([id]) => ({ id, state: "ready" })),
    ...having("probe").map(([id]) => ({ id: `${id}-wrong`, ...refused })),
  ]);
  expect(KINDS.flatMap(([, fake]) => fake.turns)).toEqual([]);
});

test("after a restart, work with a handle is finished, the rest has failed, and none was sent twice", async () => {
  const begun = await Promise.all(
    KINDS.map(async ([agent, fake, traits]) => {
      const { id, turn } = await world.begin(fake, { agent, message: "x" });
      if (traits.includes("handle")) await world.confirmed(id);
      return { agent, fake, id, turn, survives: traits.includes("handle") };
    }),
  );
  await world.gateway.restart();
  for (const { turn } of begun) turn.end({ text: "Done at last" });
  for (const { agent, fake, id, survives } of begun) {
    const { text, error } = await world.endOf(id);
    expect(text || error?.message, agent).toMatch(survives ? "Done at last" : "not sent again");
    expect(fake.turns, agent).toHaveLength(1);
  }
});
