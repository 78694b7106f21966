import OpenAI from "openai";
import { expect, test } from "vitest";
import { FakeIronClaw } from "#test/support/upstreams/webhooks.ts";
import { useGateway } from "./fixture.ts";

const ironclaw = new FakeIronClaw();
const world = useGateway([ironclaw], () => ironclaw.config("ironclaw"));

test("a new session's history is cut to what an HTTP agent takes, oldest first", async () => {
  const client = new OpenAI({ baseURL: `${world.gateway.url}/v1`, apiKey: world.gateway.adminToken });
  const messages: OpenAI.ChatCompletionMessageParam[] = [
    { role: "user", content: "x".repeat(20_000) },
    { role: "assistant", content: "Noted" },
    { role: "user", content: "y".repeat(20_000) },
  ];
  const headers = { "x-session-id": "long" };
  const answer = client.chat.completions.create({ model: "ironclaw", messages }, { headers });
  await expect.poll(() => ironclaw.turns).toHaveLength(1);
  ironclaw.turns[0]!.end({ text: "ok" });
  expect((await answer).choices[0]!.message.content).toBe("ok");
  expect(ironclaw.turns[0]!.text).toMatch(/^\[Earlier messages were left out.*> Noted\n\ny+$/s);
});
