/**
 * `node test/gateway/durable/formats/record.ts NAME` has the built gateway do some work, kills it in the middle, and
 * saves its state as NAME.json, which formats.test.ts then opens for ever. A recording is never made again.
 */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SallyportClient } from "#client/client.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway } from "#test/support/gateway.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { dumpState } from "./dump.ts";
import { ADA, configFor, PLATFORM, type Recording } from "./scene.ts";

async function until(condition: () => unknown) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries > 600) throw new Error(`It never came true: ${String(condition)}`);
    await sleep(100);
  }
}

const telegram = await new FakeTelegram().start();
const gateway = await startGateway({ config: configFor(telegram), env: telegram.env });
telegram.gatewayUrl = gateway.url;
const admin = gateway.client;
const createToken = (json: object) => admin.request<{ id: string; token: string }>("POST", "/api/tokens", { json });

await admin.request("POST", "/api/identities", { json: { id: "bob" } });
const member = await createToken({ identity: "bob" });
const revoked = await createToken({ identity: "bob" });
const pool = await createToken({ pool: "default" });
await admin.request("DELETE", `/api/tokens/${revoked.id}`);
const bob = new SallyportClient({ url: gateway.url, token: member.token });

const runner = await FakeRunner.start(gateway, { id: "recorded", token: pool.token, concurrency: 1 });
runner.onJob = async (attempt) => {
  await attempt.report([{ type: "text", text: "working" }]);
  await attempt.addArtifact("report.txt", "text/plain", "a report");
  const blob = (await (await attempt.put("blobs/0", "what the agent remembers")).json()) as { id: string };
  return {
    text: "first answer",
    usage: { input_tokens: 3, output_tokens: 4, cost_usd: 0.5 },
    session: { state: { thread: "7" }, blobs: [blob.id] },
  };
};
const finished = await bob.createRun({ message: "first", session: "notes", wait: true }, { idempotencyKey: "first" });

runner.onJob = ({ job }) => `answer to ${job.message}`;
telegram.faults.push("drop");
await telegram.say({ from: ADA, text: "unknown" });
await until(async () => (await admin.request<{ deliveries: [] }>("GET", "/api/deliveries")).deliveries.length);
telegram.faults.push({ status: 429, retryAfter: 30 });
const [unanswered] = await telegram.say({ from: ADA, text: "unanswered" });
await until(() => telegram.sends.length === 2);

runner.onJob = () => undefined;
const started = await bob.createRun({ message: "started" });
await until(() => runner.jobs.length === 4);
const queued = await bob.createRun({ message: "queued", session: "notes" });
await until(async () => (await admin.listRuns()).runs.length === 5);
await sleep(1000);
await gateway.kill();
runner.stop();

const recording: Recording = {
  tokens: { member: member.token, runner: pool.token, revoked: revoked.token },
  finished,
  started: { id: started.id, runner: runner.id, token: runner.jobs[3]!.token },
  queued: queued.id,
  unanswered: unanswered!,
  state: dumpState(gateway.stateDir),
};
const text = JSON.stringify(recording, undefined, 2).replaceAll(telegram.url, PLATFORM);
writeFileSync(path.join(import.meta.dirname, `${process.argv[2]}.json`), `${text}\n`, { flag: "wx" });
await Promise.all([gateway.stop(), telegram.stop()]);
