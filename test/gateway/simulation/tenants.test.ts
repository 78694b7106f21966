/**
 * Several people, tokens, agents and budgets share the gateway's own admission, `step`, conversations and ledger on real
 * SQLite. A seeded script sends requests, and gives any run any input, whether it fits the run's phase or not.
 */
// oxlint-disable vitest/no-standalone-expect -- The test calls these methods for each action of its script.
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { admit } from "#gateway/admission/admit.ts";
import { accept } from "#gateway/conversation/inbox/submit.ts";
import { feedLedger } from "#gateway/conversation/ledger-feed.ts";
import { advance } from "#gateway/conversation/runs/advance.ts";
import { step, type RunInput } from "#gateway/conversation/runs/step.ts";
import { findRun, ownRun } from "#gateway/conversation/runs/store.ts";
import { CONVERSATION_MIGRATIONS, type ConversationStore } from "#gateway/conversation/schema.ts";
import { promptFor } from "#gateway/conversation/sessions/prompt.ts";
import { migrate } from "#gateway/durable/migrate.ts";
import { Store } from "#gateway/durable/store.ts";
import { countRun, headroomUnder, type Admission } from "#gateway/ledger/admissions.ts";
import type { LedgerEntry } from "#gateway/ledger/entries.ts";
import { indexRuns, listRuns } from "#gateway/ledger/runs.ts";
import { LEDGER_MIGRATIONS } from "#gateway/ledger/schema.ts";
import { listSpend } from "#gateway/ledger/spend.ts";
import type { Run } from "#gateway/model/run.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import { fuzzing } from "#test/support/mutations.ts";
import { memoryDatabase } from "#test/support/sqlite.ts";
import "./network.ts";

const TOML = `
identities = [{ id = "ada" }, { id = "bob" }, { id = "cy" }]
routing = [{ identity = "cy", default_agent = "echo" }, { default_agent = "payroll", allowed_agents = ["*"] }]
agents = [
  { id = "payroll", kind = "cli", command = "cat" },
  { id = "echo", kind = "cli", command = "cat", retry = "safe" },
  { id = "town", kind = "orchestrator", submit = ["a"], status = ["b"], cancel = ["c"] },
]
budgets = [{ identity = "ada", usd = 3 }, { identity = "bob", concurrent_runs = 3 }, { agent = "town", usd = 2 }]`;
const DEPLOYMENT = { config: gatewayPart(parseConfig(TOML, "sallyport.toml")), configVersion: 1 };

const member = (id: string, agents?: string[]): Caller => ({ id, role: "member", groups: [], agents });
const CALLERS = [member("ada"), member("ada", ["echo"]), member("bob"), member("bob", ["echo", "town"]), member("cy")];

/** Stated apart from the gateway's own rules, which are what is being checked. */
const mayRead = ({ id, agents }: Caller, { turn }: Run) =>
  turn.identity === id && (!agents || agents.includes(turn.agent.id));

const NEXT_PHASES: Record<Run["phase"], Run["phase"][]> = {
  preparing: ["preparing", "lined_up", "dispatched", "ended"],
  lined_up: ["lined_up", "dispatched", "ended"],
  dispatched: ["dispatched", "started", "ended"],
  started: ["started", "dispatched", "ended"],
  ended: ["ended"],
};

const usage = { input_tokens: 1, output_tokens: 1, cost_usd: 1 };
const outcome = { text: "done", artifacts: [], rejected_artifacts: [], usage };
const approval = { type: "approval", id: "q", code: "c", kind: "tool", subject: "ls" } as const;
const START: RunInput = { type: "start", request: { runner_id: "r", offer: "o", timeout_ms: 60_000 } };
const FINISH: RunInput = { type: "report", count: 0, events: [], outcome };
const OTHER_INPUTS: RunInput[] = [
  { ...FINISH, outcome: { ...outcome, handle: "work" } },
  { ...FINISH, outcome: { ...outcome, error: { code: "cancelled", message: "" } } },
  {
    type: "report",
    count: 2,
    events: [
      { type: "usage", ...usage },
      { type: "tool_call", id: "1", status: "running" },
    ],
  },
  { type: "report", count: 1, events: [{ ...approval, state: "pending" }] },
  { type: "approvals_closed", events: [{ ...approval, state: "allowed" }] },
  { type: "runner_news", news: { kind: "no_runner" } },
  { type: "disowned", offer: "o" },
  { type: "stop", by: "admin" },
  { type: "deadline" },
  { type: "undone" },
  { type: "delivered", slot: 0, state: "sent" },
];

const request = fc.record({
  caller: fc.constantFrom(...CALLERS),
  agent: fc.constantFrom(undefined, "payroll", "echo", "town"),
  session: fc.constantFrom(undefined, "main", "main"),
  key: fc.option(fc.constantFrom("k1", "k2"), { nil: undefined, freq: 2 }),
});
const move = fc.record({
  run: fc.nat(),
  inputs: fc.oneof(
    fc.constant([START, FINISH]),
    fc.array(fc.constantFrom(START, START, ...OTHER_INPUTS), { maxLength: 4 }),
  ),
  afterMs: fc.constantFrom(0, 0, 1000, 400_000),
});
type ValueOf<Arbitrary> = Arbitrary extends fc.Arbitrary<infer Value> ? Value : never;

function frozen<Value>(value: Value): Value {
  if (typeof value === "object" && value) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

class Tenants {
  readonly ledger = memoryDatabase();
  /** What has happened at all, to show that the script reaches it. */
  readonly seen: Set<string>;
  readonly #stores = new Map<string, ConversationStore>();
  readonly #homes = new Map<string, ConversationStore>();
  readonly #messages = new Map<string, string>();
  #now = Date.UTC(2026, 0, 1);
  #serial = 0;

  constructor(seen: Set<string>) {
    this.seen = seen;
    migrate(this.ledger, LEDGER_MIGRATIONS);
  }

  get runs() {
    return [...this.#homes].map(([id, { db }]) => findRun(db, id)!);
  }

  spent(counts: (run: Run) => boolean) {
    return this.runs
      .filter((run) => run.phase === "ended" && counts(run))
      .reduce((sum, run) => sum + (run.usage?.cost_usd ?? 0), 0);
  }

  #storeOf(conversation: string) {
    const clock = { now: () => this.#now, setAlarm: () => undefined };
    // The script stands in for every effect.
    const handlers = new Proxy({}, { get: () => () => undefined }) as never;
    if (!this.#stores.has(conversation))
      this.#stores.set(conversation, new Store(memoryDatabase(), clock, CONVERSATION_MIGRATIONS, handlers));
    return this.#stores.get(conversation)!.open();
  }

  async #feedLedger(store: ConversationStore) {
    const take = async (entries: LedgerEntry[]) =>
      indexRuns(
        this.ledger,
        entries.filter((entry) => entry.kind === "run"),
      );
    while (await feedLedger(store, { take }));
  }

  async ask({ caller, agent, session, key = `once ${++this.#serial}` }: ValueOf<typeof request>) {
    const conversation = `${caller.id} ${session}`;
    const store = this.#storeOf(conversation);
    const message = `<${conversation} ${key}>`;
    const isRepeat = [...this.#messages.values()].includes(message);
    const ledger = {
      admit: async (admission: Admission) => ({
        warnings: countRun(this.ledger, admission, this.#now),
        headroom: headroomUnder(this.ledger, admission.allowances, this.#now),
      }),
    };
    let wanted: string | undefined;
    let result: Run | SallyportError;
    try {
      const admitted = admit(DEPLOYMENT, {
        caller,
        agent,
        message,
        conversation,
        aside: !session,
        source: "api",
        origin: "",
      });
      wanted = admitted.turn.agent.id;
      result = await accept(store, ledger, { ...admitted, message, key, fingerprint: String(agent) });
    } catch (error) {
      if (!(error instanceof SallyportError)) throw error;
      result = error;
    }
    const code = result instanceof SallyportError ? result.code : isRepeat ? "repeated" : "taken";
    this.seen.add(code);
    expectFair(this, caller, isRepeat ? undefined : wanted, code);
    if (result instanceof SallyportError) return;
    expect(mayRead(caller, result), "a request gives a run that its token reaches").toBe(true);
    expect(caller.id === "cy" && result.turn.agent.id !== "echo", "on an agent of the caller's route").toBe(false);
    expect(this.#homes.has(result.id), "a repeat starts nothing").toBe(isRepeat);
    this.#homes.set(result.id, store);
    this.#messages.set(result.id, message);
    await this.#feedLedger(store);
  }

  async move({ run: index, inputs, afterMs }: ValueOf<typeof move>) {
    this.#now += afterMs;
    // Now and then a run that has ended, which must stay as it is.
    const candidates = this.runs.filter((run) => index % 5 === 0 || "deadline" in run);
    const id = candidates[index % candidates.length]?.id;
    if (!id) return;
    const store = this.#homes.get(id)!;
    for (const input of inputs) {
      const before = frozen(findRun(store.db, id)!);
      const run = expectSoundStep(before, input, this.#now);
      expect(
        store.transact(() => advance(store, before, input)),
        "a step is the same each time",
      ).toEqual(run);
      await this.#feedLedger(store);
      this.seen.add(
        run.phase === "ended" ? `ended ${run.ending.error?.code ?? "well"}` : `${before.phase} to ${run.phase}`,
      );
      if (run.phase === "started") this.#expectPrivatePrompt(run, promptFor(store.db, run));
    }
  }

  #expectPrivatePrompt(run: Run, prompt: string) {
    const told = this.runs.filter(({ id }) => prompt.includes(this.#messages.get(id)!));
    if (told.length > 1) this.seen.add("handover");
    const sender = member(run.turn.identity, run.turn.tokenScope);
    expect(
      told.filter((other) => !mayRead(sender, other)),
      "an agent is told only what its sender may read",
    ).toEqual([]);
  }

  expectPrivateReads() {
    const { runs } = this;
    for (const caller of CALLERS) {
      const own = runs.filter((run) => mayRead(caller, run)).map(({ id }) => id);
      const opens = ({ id }: Run) => {
        try {
          return Boolean(ownRun(this.#homes.get(id)!.db, caller, id));
        } catch {
          return false;
        }
      };
      expect(
        runs.filter(opens).map(({ id }) => id),
        "a caller opens their own runs alone",
      ).toEqual(own);
      const listed = listRuns(this.ledger, caller, { limit: 1000 }).items.map(({ id }) => id);
      expect(listed.sort(), "and lists them alone").toEqual(own.sort());
      const billed = listSpend(this.ledger, caller, 30, this.#now).reduce((sum, row) => sum + row.cost_usd, 0);
      expect(billed, "and is billed for them alone, once").toBe(this.spent((run) => mayRead(caller, run)));
    }
  }
}

/** A new request for `agent` is refused exactly when one of its own budgets is used up. */
function expectFair(world: Tenants, caller: Caller, agent: string | undefined, code: string) {
  const ownCap = caller.id === "ada" && world.spent(({ turn }) => turn.identity === "ada") >= 3;
  const sharedCap = agent === "town" && world.spent(({ turn }) => turn.agent.id === "town") >= 2;
  const busy =
    caller.id === "bob" && world.runs.filter((run) => run.turn.identity === "bob" && run.phase !== "ended").length >= 3;
  const due = agent && (ownCap || sharedCap ? "over_budget" : busy ? "rate_limited" : undefined);
  expect(
    ["over_budget", "rate_limited"].find((each) => each === code),
    "a budget binds its holders alone",
  ).toBe(due);
}

function expectSoundStep(before: Run, input: RunInput, now: number) {
  const { run, effects } = step(before, input, now);
  expect(run.turn, "the turn never changes").toBe(before.turn);
  expect(NEXT_PHASES[before.phase]).toContain(run.phase);
  const has = { deadline: "deadline" in run, attempt: "attempt" in run, ending: "ending" in run };
  expect(has, "a run has the fields of its phase alone").toEqual({
    deadline: run.phase === "dispatched" || run.phase === "started",
    attempt: run.phase === "started",
    ending: run.phase === "ended",
  });
  const ends = run.phase === "ended" && before.phase !== "ended";
  expect(
    effects.filter(({ type }) => type === "answer"),
    "it is answered once, as it ends",
  ).toHaveLength(Number(ends));
  const moved = "deadline" in run && !("deadline" in before && before.deadline === run.deadline);
  const isWatched = !moved || effects.some((each) => each.type === "check_deadline" && each.by <= run.deadline);
  expect(isWatched, "no deadline goes unwatched").toBe(true);
  return run;
}

test("nobody reads or spends what is not theirs, whatever happens to the runs", async () => {
  vi.spyOn(console, "warn").mockImplementation(() => undefined);
  const seen = new Set<string>();
  const script = fc.array(fc.oneof(request, move), { minLength: 40, maxLength: 120, size: "max" });
  const property = fc.asyncProperty(script, async (actions) => {
    const world = new Tenants(seen);
    for (const action of actions) await ("caller" in action ? world.ask(action) : world.move(action));
    world.expectPrivateReads();
  });
  await fc.assert(property, fuzzing(150));
  const refusals = ["agent_not_allowed", "over_budget", "rate_limited", "conflict"];
  const endings = ["well", "cancelled", "runner_lost", "over_budget"].map((how) => `ended ${how}`);
  expect([...seen], "the script went far enough").toEqual(
    expect.arrayContaining([...refusals, ...endings, "repeated", "handover", "started to dispatched"]),
  );
});
