/**
 * `node test/gateway/durable/unfinished/record.ts NAME` leaves the built gateway with a run in every phase, kills it, and
 * saves its state as NAME.json, whose work unfinished.test.ts then finishes. A recording is never made again.
 */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SallyportClient } from "#client/client.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway } from "#test/support/gateway.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { FakeA2a } from "#test/support/upstreams/a2a.ts";
import { KEY } from "#test/support/upstreams/upstream.ts";
import { dumpState } from "../formats/dump.ts";
import { ADA, CHATS, configFor, PLATFORM, REMOTE, SCHEDULE, type Recording } from "./scene.ts";

async function until<Value>(find: () => Value) {
  for (let tries = 0; tries < 600; tries++) {
    const found = await find();
    if (found) return found;
    await sleep(50);
  }
  throw new Error(`It never came true: ${String(find)}`);
}

const telegram = await new FakeTelegram().start();
const remote = new FakeA2a("1.0");
await remote.start();
const gateway = await startGateway({ config: configFor(telegram), env: telegram.env });
telegram.gatewayUrl = gateway.url;
const post = <Answer>(route: string, json: object) => gateway.client.request<Answer>("POST", route, { json });
const createToken = async (json: object) => (await post<{ token: string }>("/api/tokens", json)).token;

await post("/api/remote-agents", { id: "remote", endpoint: remote.url, api_key: KEY });
const tokens = {
  bob: await createToken({ identity: "bob" }),
  scoped: await createToken({ identity: "bob", agents: ["town"] }),
  runner: await createToken({ pool: "default" }),
};
const bob = new SallyportClient({ url: gateway.url, token: tokens.bob });
const runner = await FakeRunner.start(gateway, { id: "recorded", token: tokens.runner, agents: ["one", "town"] });
runner.obeysCancel = false;
runner.onJob = () => undefined;
const attemptFor = (message: string) => until(() => runner.attempts.find(({ job }) => job.message.endsWith(message)));
const say = (group: string, text: string, more = {}) =>
  telegram.say({ from: ADA, group, text, mention: true, ...more });

const ended = await bob.createRun({ message: "first", session: "notes", metadata: { kept: null } });
const first = await attemptFor("first");
const blob = (await (await first.put("blobs/0", "what the agent remembers")).json()) as { id: string };
const usage = { input_tokens: 3, output_tokens: 4, cost_usd: null };
await first.finish({ text: "first answer", usage, session: { state: { thread: "7" }, blobs: [blob.id] } });
const dispatched = await bob.createRun({ agent: "absent", message: "dispatched", session: "notes" });
const files = [{ name: "in.txt", data_base64: btoa("a file") }];
const linedUp = await bob.createRun({ message: "lined up", session: "notes", files });

const parent = await bob.createRun({ message: "parent" });
const delegating = await attemptFor("parent");
const body = JSON.stringify({ key: "k", agent: "absent", message: "child" });
const child = (await (await delegating.request("delegations", { method: "POST", body })).json()) as { id: string };

const stopping = await bob.createRun({ message: "stopping" });
const stopped = await attemptFor("stopping");
await post(`/api/runs/${stopping.id}/cancel`, {});
await until(() => stopped.directives.next === "cancel");

const resting = await bob.createRun({ agent: "town", message: "resting" });
await (await attemptFor("resting")).finish({ text: "submitted", handle: "work-1" });

const sent = await bob.createRun({ agent: "remote", message: "remote" });
const { id, session } = await until(() => remote.turns[0]);

await say(CHATS.asking, "asking");
const asking = await attemptFor("asking");
await until(() => telegram.textIn(CHATS.asking).includes("is working"));
await asking.report([{ type: "approval", state: "pending", id: "q", kind: "tool", subject: "rm -r build" }]);
await until(() => telegram.textIn(CHATS.asking).includes("rm -r build"));

await say(CHATS.undelivered, "undelivered");
const undelivered = await attemptFor("undelivered");
const sends = telegram.sends.length;
telegram.faults.push({ status: 429, retryAfter: 60 });
await undelivered.finish({ text: "a late answer" });
await until(() => telegram.sends.length > sends);

await say(CHATS.preparing, "preparing", {
  files: [{ name: "a.txt", type: "text/plain", bytes: Buffer.from("a"), busy: 100 }],
});
await sleep(6000);
await gateway.configure(configFor(telegram, SCHEDULE));
await gateway.kill();
runner.stop();

const recording: Recording = {
  madeAt: Date.now(),
  tokens,
  runs: {
    ended: ended.id,
    dispatched: dispatched.id,
    linedUp: linedUp.id,
    parent: parent.id,
    child: child.id,
    stopping: stopping.id,
    resting: resting.id,
    remote: sent.id,
  },
  attempts: { asking: asking.job.token, parent: delegating.job.token, stopping: stopped.job.token },
  messages: telegram.messages,
  task: { id, session },
  state: dumpState(gateway.stateDir),
};
const text = JSON.stringify(recording, undefined, 2).replaceAll(telegram.url, PLATFORM).replaceAll(remote.url, REMOTE);
writeFileSync(path.join(import.meta.dirname, `${process.argv[2]}.json`), `${text}\n`, { flag: "wx" });
remote.stop();
await Promise.all([gateway.stop(), telegram.stop()]);
