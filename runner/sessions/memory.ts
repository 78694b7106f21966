/** What the runner keeps in a session's state, under one key beside the adapter's own. */
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import type { Job, SavedSession } from "#protocol/job.ts";
import type { SessionState } from "../adapters/adapter.ts";
import { type Checkout, checkoutSchema } from "../workspace/state.ts";

const KEY = "sallyport";

const ownSchema = z.object({
  /** The attempt that saved it. A container or a disk that was kept serves on only if that attempt was its own. */
  turn: z.string(),
  /** Of all the layers, unpacked. */
  bytes: z.int().nonnegative(),
  /** The top layer's part of `bytes`. Without it, that layer is not merged into the next. */
  topBytes: z.int().nonnegative().optional(),
  checkout: checkoutSchema.optional(),
});

export interface Memory extends z.infer<typeof ownSchema> {
  resume: SessionState | undefined;
  /** Blobs, oldest first. */
  layers: string[];
}

export const START_AFRESH = "Start a new session: `!new` in chat.";

export function turnOf(job: Job): string {
  return `${job.run_id}.${job.attempt}`;
}

export function recall(job: Job): Memory {
  const { state: { [KEY]: own, ...resume } = {}, blobs: layers = [] } = job.session?.saved ?? {};
  try {
    return {
      ...(own === undefined ? { turn: "", bytes: 0 } : ownSchema.parse(JSON.parse(own))),
      resume: Object.keys(resume).length > 0 ? resume : undefined,
      layers,
    };
  } catch {
    throw new SallyportError("sandbox_error", "This runner cannot read the session's saved state.", START_AFRESH);
  }
}

/** The checkout of the turn that `!undo` threw away, which knows what that turn pushed. */
export function undoneCheckout(job: Job): Checkout | undefined {
  try {
    return ownSchema.parse(JSON.parse(job.session?.undone?.[KEY] ?? "")).checkout;
  } catch {
    return undefined;
  }
}

export function toSaved({ resume, layers, ...own }: Memory): SavedSession {
  return { state: { ...resume, [KEY]: JSON.stringify(own) }, blobs: layers };
}
