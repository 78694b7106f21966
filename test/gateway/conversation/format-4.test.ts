import { expect, test } from "vitest";
import { eventsAfter, findRun, textOf } from "#gateway/conversation/runs/store.ts";
import { CONVERSATION_MIGRATIONS } from "#gateway/conversation/schema.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import { conversation, reportOf, START } from "./runs.ts";

test("a run that format 3 left at work keeps its message and its transcript, and the ledger hears of its end", async () => {
  const source = conversation();
  const id = await source.ask("asked");
  const words = Array.from({ length: 12 }, (_, n) => `word ${n}`);
  source.move(id, START, ...words.map((word) => reportOf([word])));
  const db = memoryDatabase();
  migrate(db, CONVERSATION_MIGRATIONS.slice(0, 3));
  db.run("INSERT INTO runs VALUES (7, ?, 'aside', ?)", id, JSON.stringify(findRun(source.db, id)));
  db.run("INSERT INTO texts VALUES (?, 'message', 'asked')", id);
  for (const [n, text] of words.entries())
    db.run("INSERT INTO events VALUES (?, ?, ?)", id, n + 1, JSON.stringify([{ type: "text", text }]));
  db.run("INSERT INTO ledger_feed VALUES (?, ?)", id, JSON.stringify((await source.feed())[0]));

  const { move, feed } = conversation(db);
  move(id, reportOf(["more"]), reportOf(["last"], "answered"));
  const read = [];
  for (let batch; (batch = eventsAfter(db, id, read.length)).length > 0;) read.push(...batch);
  expect(read).toMatchObject([...words, "more", "last", "answered"].map((text, n) => ({ text, seq: n + 1 })));
  expect(textOf(db, id, "message")).toBe("asked");
  expect(await feed()).toMatchObject([
    { view: { status: "succeeded" }, texts: { message: "asked", reply: "answered" } },
  ]);
});
