import { expect, test } from "vitest";
import { checkDeadline } from "#gateway/conversation/runs/advance.ts";
import { forgetRuns } from "#gateway/conversation/runs/expiry.ts";
import { eventsAfter, findRun, textOf } from "#gateway/conversation/runs/store.ts";
import { conversation, reportOf, START } from "./runs.ts";

test("each run goes at its own time, with its texts and events, and its neighbours keep theirs", async () => {
  const { db, store, clock, ask, move } = conversation();
  const long = "x".repeat(5000);
  const ids = [await ask("kept"), await ask(long, { retentionMs: 1000 }), await ask("at work", { retentionMs: 1000 })];
  for (const id of ids) move(id, START, reportOf([`of ${id}`]));
  for (const id of ids.slice(0, 2)) move(id, reportOf([], long));
  const due = () => db.all("SELECT id, due_at FROM effects WHERE id LIKE 'forget_run%'");
  expect(due()).toEqual([{ id: "forget_runs:0", due_at: clock.time + 1000 }]);

  clock.time += 1000;
  expect(forgetRuns(store, "0")).toBe(clock.time - 1000 + 86_400_000);
  expect(ids.map((id) => [findRun(db, id)?.phase, eventsAfter(db, id, 0).length, textOf(db, id, "reply")])).toEqual([
    ["ended", 2, long],
    [undefined, 0, ""],
    ["started", 1, ""],
  ]);
  const count = (table: string) => db.all(`SELECT 1 FROM ${table}`).length;
  expect([count("event_batches"), count("texts")]).toEqual([3, 1]);
});

test.each([1, 2, 3, 4])(
  "a deadline %i ms away is met or looked at again, though the clock moves meanwhile",
  async (ms) => {
    const { db, store, clock, ask, move } = conversation();
    const id = await ask("asked");
    move(id, START);
    const { deadline } = findRun(db, id) as { deadline: number };
    clock.time = deadline - ms;
    clock.now = () => clock.time++;
    const again = checkDeadline(store, id);
    expect([findRun(db, id)!.phase, again]).toBeOneOf([
      ["ended", undefined],
      ["started", deadline],
    ]);
  },
);

test("a run that expires before the ledger has heard of it is still counted", async () => {
  const { store, clock, ask, move, feed } = conversation();
  move(await ask("asked", { retentionMs: 1000 }), START, reportOf([], "answered"));
  clock.time += 1000;
  expect(forgetRuns(store, "0")).toBeUndefined();
  expect(await feed()).toMatchObject([
    { view: { status: "succeeded" }, texts: { message: "asked", reply: "answered" } },
  ]);
  expect(await feed()).toEqual([]);
});

test("a run that ends while the ledger is being told of its start is told of again", async () => {
  const { store, clock, ask, move, feed } = conversation();
  const id = await ask("asked");
  move(id, START);
  clock.time += 250;
  store.transact(() => undefined);
  expect(await feed(() => move(id, reportOf([], "answered")))).toMatchObject([{ view: { status: "running" } }]);
  expect(await feed()).toMatchObject([{ view: { status: "succeeded", text: "answered" } }]);
  expect(await feed()).toEqual([]);
});

test("a Worker's repeated call starts no second run, even if the first has expired by then", async () => {
  const { db, store, clock, ask, move } = conversation();
  expect([await ask("a", { id: "run_a" }), await ask("a", { id: "run_a" })]).toEqual(["run_a", "run_a"]);
  expect([db.all("SELECT id FROM runs"), db.all("SELECT key FROM dedupe")]).toEqual([[{ id: "run_a" }], []]);

  const brief = { id: "run_b", retentionMs: 1 };
  move(await ask("b", brief), START, reportOf([], "done"));
  clock.time += 1;
  forgetRuns(store, "0");
  await expect(ask("b", brief)).rejects.toMatchObject({ code: "expired" });
});
