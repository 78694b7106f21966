/** What every channel must do, shown through the real gateway against that platform's strict fake. */
import { afterAll, beforeAll, describe, test } from "vitest";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { FakeDiscord } from "#test/support/platforms/discord.ts";
import { FakeGithub } from "#test/support/platforms/github.ts";
import { FakeMatrix } from "#test/support/platforms/matrix.ts";
import { png } from "#test/support/platforms/png.ts";
import { FakeSlack } from "#test/support/platforms/slack.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { FakeTwilio } from "#test/support/platforms/twilio.ts";
import { FakeWhatsApp } from "#test/support/platforms/whatsapp.ts";
import { configFor, PEOPLE, scriptedAgent, stage } from "./stage.ts";

const CASES = [
  { platform: new FakeTelegram(), thread: "77", has: "groups album files typing edits buttons code", editGap: 3000 },
  { platform: new FakeSlack(), thread: "1600000000.000100", has: "clock groups album files typing edits buttons code", editGap: 3000 },
  { platform: new FakeDiscord(), has: "clock groups album files edits buttons code", editGap: 3000 },
  { platform: new FakeMatrix(), thread: "$root", has: "groups files typing edits code idempotent" },
  { platform: new FakeWhatsApp(), has: "album files typing buttons code" },
  { platform: new FakeTwilio(), has: "album" },
  { platform: new FakeGithub(), thread: "12", has: "groups typing edits code" },
];
const platforms = CASES.map(({ platform }) => platform);

let gateway: TestGateway;
let runner: FakeRunner;
const agent = scriptedAgent();

beforeAll(async () => {
  await Promise.all(platforms.map((platform) => platform.start()));
  const unset = platforms.map((platform) => platform.config({ id: `unset-${platform.kind}` }).replace(platform.webhookSecretEnv, "NOT_SET"));
  gateway = await startGateway({
    config: configFor(platforms, "limits = { progress_after_ms = 1 }") + unset.join(""),
    env: Object.assign({}, ...platforms.map((platform) => platform.env)),
  });
  for (const platform of platforms) platform.gatewayUrl = gateway.url;
  runner = await FakeRunner.start(gateway, { onJob: agent.onJob });
});

afterAll(async () => {
  runner.stop();
  await gateway.stop();
  await Promise.all(platforms.map((platform) => platform.stop()));
});
