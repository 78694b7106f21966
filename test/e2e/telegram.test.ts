import { afterAll, beforeAll, expect, test } from "vitest";
import { pngSize } from "#test/support/platforms/png.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { type Stack, startStack } from "#test/support/stack.ts";

const telegram = new FakeTelegram();
let stack: Stack;

beforeAll(async () => {
  await telegram.start();
  const config = `
identities = [{ id = "ada", aliases = [{ channel = "telegram", id = "1001" }] }]
routing = [{ identity = "ada", default_agent = "brief", allowed_agents = ["shout"] }]
agents = [
  { id = "brief", recipe = "media-brief-demo", warm = 0 },
  { id = "shout", kind = "cli", command = "sh", args = ["-c", "cat {input_dir}/* | tr a-z A-Z"], warm = 0 },
]
${telegram.config()}`;
  stack = await startStack({ config, env: telegram.env });
  telegram.gatewayUrl = stack.url;
});

afterAll(async () => {
  await stack.stop();
  await telegram.stop();
});

test("an update runs a recipe in a container, and its picture comes back as a photo", async () => {
  const [update] = await telegram.say({ from: "1001", text: "A lighthouse at dawn" });
  await telegram.deliver(update!);
  const files = () => telegram.in("1001").flatMap(({ file }) => file ?? []);
  await expect.poll(files).toHaveLength(3);

  const byName = Object.fromEntries(files().map((file) => [file.name, file]));
  expect(byName).toMatchObject({
    "cover.png": { as: "photo" },
    "intro.wav": { as: "audio" },
    "brief.md": { as: "document" },
  });
  expect(pngSize(byName["cover.png"]!.bytes)!.width).toBeGreaterThan(100);
  expect(byName["brief.md"]!.bytes.toString()).toContain("A lighthouse at dawn");
  expect(telegram.refusals).toEqual([]);
});

test("a document reaches the container", async () => {
  const files = [{ name: "note.txt", type: "text/plain", bytes: Buffer.from("quiet words") }];
  await telegram.say({ from: "1001", text: "!btw shout read this", files });
  await expect.poll(() => telegram.textIn("1001")).toContain("QUIET WORDS");
});
