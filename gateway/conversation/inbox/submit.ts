/** Takes in an admitted turn from a Worker, once only. Its dedupe key is stored in the same transaction as its run. */
import { SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { RunRequest } from "#protocol/run.ts";
import type { Admitted } from "../../admission/admit.ts";
import { passBudgets } from "../../admission/budgets.ts";
import type { Remote } from "../../durable/rpc.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Run } from "../../model/run.ts";
import type { Turn } from "../../model/turn.ts";
import { DAY_MS, HOUR_MS } from "../../time.ts";
import { echoMessage } from "../outbox/echo.ts";
import { createRun, draftRun, storeNewRun, type NewRun } from "../runs/advance.ts";
import { whileBusyOf } from "../runs/joining.ts";
import { mayRead } from "../runs/rules.ts";
import { step, type RunInput } from "../runs/step.ts";
import { findRun, saveText } from "../runs/store.ts";
import type { ConversationStore } from "../schema.ts";
import { isBlank } from "../sessions/prompt.ts";

const LONGEST_SWEEP_GAP_MS = 30 * DAY_MS;
/** A Worker repeats a call only while its request lasts. So a run that it has named is found by that id, with no key. */
const REPEATED_WITHIN_MS = HOUR_MS;

export interface Submission
  extends
    Admitted,
    Pick<
      NewRun,
      "id" | "message" | "files" | "workspace" | "pullRequest" | "session" | "whileBusy" | "behind" | "todo"
    > {
  /** The turn's chat has not seen the message, and is to be shown it. */
  echo?: boolean;
  /** Goes before the message, if the agent knows nothing yet of this session. */
  opening?: string;
  key: string;
  /** In place of `limits.dedupe_retention_ms`. */
  keyLastsMs?: number;
  /** A digest of the request, which tells a repeat from a key that was used again for something else. */
  fingerprint: string | null;
}

interface Seen extends Pick<Submission, "fingerprint"> {
  run_id: string | null;
}

export async function accept(
  store: ConversationStore,
  ledger: Pick<Remote<Ledger>, "admit">,
  submission: Submission,
): Promise<Run> {
  const { turn, allowances, opening, key, fingerprint } = submission;
  // A repeat is known before the budgets are asked, so they neither count it nor refuse it.
  const repeated = allowances.length > 0 && store.exists && earlierRun(store.open(), submission);
  if (repeated) return repeated;
  const pass = await passBudgets(ledger, turn, allowances, `${turn.conversation} ${key}`);
  return store.transact(() => {
    const earlier = earlierRun(store, submission);
    if (earlier) return earlier;
    if (submission.echo) echoMessage(store, submission);
    const run = createRun(store, { ...submission, pass });
    if (opening && isBlank(store.db, run)) saveText(store.db, run.id, "opening", opening);
    const keyLastsMs = submission.keyLastsMs ?? turn.limits.dedupe_retention_ms;
    const isKnownById = submission.id !== undefined && turn.limits.run_retention_ms >= REPEATED_WITHIN_MS;
    if (!isKnownById) rememberKey(store, key, keyLastsMs, { run_id: run.id, fingerprint });
    return run;
  });
}

/** The run that this request started before, if it is a repeat. */
function earlierRun(store: ConversationStore, { id, turn, key, fingerprint }: Submission): Run | undefined {
  const seen = findKey(store, key);
  if (!seen) return id === undefined ? undefined : findRun(store.db, id);
  const run = findRun(store.db, seen.run_id ?? "");
  if (seen.fingerprint !== fingerprint || (run && !mayRead(turn, run))) {
    throw new SallyportError("conflict", "This idempotency key was already used for a different request.");
  }
  if (!run) throw new SallyportError("expired", "This request was already run, and its record is no longer kept.");
  return run;
}

/** A message to a run is a request to the same agent, in the same conversation and session. */
export interface Addressee {
  request: Pick<RunRequest, "agent" | "model" | "workspace" | "questions">;
  follows: Pick<Turn, "conversation" | "aside" | "sessionName" | "chat"> &
    Pick<Submission, "session" | "whileBusy" | "behind" | "todo" | "echo">;
  /** The run is at work, and its agent can be steered. */
  corrects: boolean;
}

export function addresseeOf(caller: Caller, { id, phase, turn, session, workspace }: Run): Addressee {
  const { agent, model, questions, conversation, aside, sessionName } = turn;
  if (session && agent.session_scope === "sender" && caller.id !== turn.identity)
    throw new SallyportError("forbidden", `This run's session is ${turn.identity}'s alone.`);
  if (turn.lineage)
    throw new SallyportError("forbidden", `Send the message to ${turn.lineage.parent}, which delegated this run.`);
  // A reviewer is the sender of this one turn, and may have no part in its session's conversation.
  if (caller.role !== "operator" && turn.deliver.some((to) => "replyOnly" in to))
    throw new SallyportError("forbidden", "A pull request caused this run. Mention the bot there to say more.");
  // The chat would not see the message, and neither its routing rule nor its budgets would apply.
  if (caller.role !== "operator" && turn.chat)
    throw new SallyportError(
      "forbidden",
      "This run belongs to a chat. Send the message there.",
      "Or go on with its `conversation`, which the chat then sees.",
    );
  const whileBusy = whileBusyOf(agent) === "steer" ? "steer" : undefined;
  return {
    request: { agent: agent.id, model, workspace, questions },
    follows: { conversation, aside, sessionName, session, whileBusy, behind: id },
    corrects: whileBusy !== undefined && (phase === "dispatched" || phase === "started"),
  };
}

/** A run that a Worker has made by itself, from beginning to end. */
export interface AnsweredRun
  extends Pick<NewRun, "turn" | "message">, Omit<Extract<RunInput, { type: "answered" }>, "type"> {
  id: string;
  startedAt: number;
  endedAt: number;
}

/** Stores such runs, so that they are listed, read and billed like any other. */
export function recordAnswered(store: ConversationStore, batch: AnsweredRun[]): void {
  // A batch is stored whole or not at all, so its first run shows whether this call is a repeat.
  if (findRun(store.db, batch[0]?.id ?? "")) return;
  for (const answered of batch) {
    const { id, message, startedAt, endedAt, pass, events, text, usage, error } = answered;
    const input: RunInput = { type: "answered", pass, events, text, usage, error };
    storeNewRun(store, step(draftRun(answered, id, startedAt), input, endedAt), message);
  }
}

export function findKey(store: ConversationStore, key: string): Seen | undefined {
  return store.db.first("SELECT run_id, fingerprint FROM dedupe WHERE key = ? AND expires_at > ?", key, store.now());
}

export function rememberKey(store: ConversationStore, key: string, forMs: number, seen?: Seen): void {
  const expiresAt = store.now() + forMs;
  const { run_id = null, fingerprint = null } = seen ?? {};
  store.db.run("INSERT OR REPLACE INTO dedupe VALUES (?, ?, ?, ?)", key, run_id, fingerprint, expiresAt);
  // A key that lasts for years must not put off the sweep of those that come after it.
  store.effects.recordOnce("forget_keys", "", Math.min(expiresAt, store.now() + LONGEST_SWEEP_GAP_MS));
}

/** Notes which run a chat's message became. */
export function tieKey(store: ConversationStore, key: string, runId: string): void {
  store.db.run("UPDATE dedupe SET run_id = ? WHERE key = ?", runId, key);
}

export function forgetKeys(store: ConversationStore): number | undefined {
  store.db.run("DELETE FROM dedupe WHERE expires_at <= ?", store.now());
  const next = store.db.first<{ at: number | null }>("SELECT min(expires_at) AS at FROM dedupe")?.at;
  return next ? Math.min(Math.max(next, store.now() + HOUR_MS), store.now() + LONGEST_SWEEP_GAP_MS) : undefined;
}
