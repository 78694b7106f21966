/** Takes in a turn from an API caller or a hook. */
import { SallyportError } from "#protocol/errors.ts";
import type { Context } from "../context.ts";
import { createRun } from "../runs/lifecycle.ts";
import type { RunRecord, Turn } from "../runs/record.ts";
import { findRun, saveText } from "../runs/store.ts";
import { isBlank } from "../sessions/prompt.ts";
import { findKey, rememberKey } from "./dedupe.ts";

export interface Submission {
  turn: Turn;
  message: string;
  /** Goes before the message, if the agent knows nothing yet of this session. */
  opening?: string;
  key: string;
  fingerprint: string | null;
}

export function submit(context: Context, { turn, message, opening, key, fingerprint }: Submission): RunRecord {
  const seen = findKey(context, key);
  if (!seen) {
    const run = createRun(context, turn, message);
    if (opening && isBlank(context, run)) saveText(context, run.id, "opening", opening);
    rememberKey(context, key, turn.limits, { run_id: run.id, fingerprint });
    return run;
  }
  if (seen.fingerprint !== fingerprint) {
    throw new SallyportError("conflict", "This idempotency key was already used for a different request.");
  }
  const run = findRun(context, seen.run_id ?? "");
  if (!run) throw new SallyportError("expired", "This request was already run, and its record is no longer kept.");
  return run;
}
