/** An orchestrator's work as a chat sees it. */
import { afterAll, expect, test } from "vitest";
import { FakePaperclip } from "#test/support/upstreams/paperclip.ts";
import { KEY } from "#test/support/upstreams/upstream.ts";
import { ADA, useChat } from "../conversation/chat.ts";

const paperclip = new FakePaperclip();
await paperclip.start();
afterAll(() => paperclip.stop());

const { world, room } = useChat(paperclip.config("one"), { KEY });

test("a chat is told that the work was taken and how it goes, and then gets the summary and the files", async () => {
  const { say, texts, group } = room();
  await say(ADA, "Write the report");
  await expect.poll(texts).toContain("Paperclip has it as ACME-1.");
  paperclip.issues[0]!.comments.push("Half-way");
  await expect.poll(texts).toContain("ACME-1: Half-way");
  paperclip.turns[0]!.end({ text: "Written", files: [{ name: "report.txt", text: "figures" }] });
  await expect.poll(() => world.telegram.in(group).flatMap(({ file }) => file?.name ?? [])).toEqual(["report.txt"]);
  expect(texts()).toContain("Written");
});
