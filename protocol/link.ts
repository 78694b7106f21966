/**
 * Control messages on the runner's WebSocket, `GET /runner/link?pool=NAME` with the runner token.
 * Any of them may be lost: each side catches up when the socket opens again.
 */
import { z } from "zod";
import { workspaceReportSchema } from "./workspaces.ts";

export const RUNNER_PROTOCOL_VERSION = 1;

/** The runner sends this text every `PING_EVERY_MS`. The pool answers `PONG` without waking. */
export const PING = "ping";
export const PONG = "pong";
export const PING_EVERY_MS = 15_000;
export const SILENT_AFTER_MS = 45_000;

/** Close codes after which connecting again cannot help. The close reason says why. */
export const CLOSE_WRONG_PROTOCOL = 4001;
export const CLOSE_REPLACED = 4002;
export const CLOSE_REVOKED = 4003;

/** How many a runner names in one `warm` message. */
export const MAX_LIVE_SESSIONS = 100;

const id = z.string().min(1).max(128);

export const agentOfferingSchema = z.object({
  id,
  /** Only a `ready` agent is offered jobs. */
  state: z.enum(["ready", "preparing", "needs_credentials", "unreachable"]),
  /** What is wrong, and the fix. */
  detail: z.string().max(2000).optional(),
  config_hash: id,
});
export type AgentOffering = z.infer<typeof agentOfferingSchema>;

const presence = {
  state: z.enum(["online", "draining"]),
  /** Why the runner takes no jobs at all: the engine is down, a restriction does not hold. */
  problem: z.string().max(2000).optional(),
  concurrency: z.int().positive(),
  agents: z.array(agentOfferingSchema).max(1000),
};

/** It is only shown, so one that this release cannot read must not cost a runner its link. */
const workspaces = workspaceReportSchema.optional().catch(undefined);

export const runnerMessageSchema = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("hello"),
    protocol: z.int(),
    runner_id: id,
    version: id,
    /** The runs that it still works on. It disowns any other that it was offered. */
    active: z.array(id),
    ...presence,
    workspaces,
  }),
  z.object({ type: z.literal("presence"), ...presence, workspaces }),
  /** Warm containers by agent, and the sessions that have a live one. Often sent, so never stored. */
  z.object({ type: z.literal("warm"), agents: z.record(id, z.int()), sessions: z.array(id).max(MAX_LIVE_SESSIONS) }),
  /** Frees the offer's slot. `finished` means that the gateway has said the run is over; else the pool finds out. */
  z.object({ type: z.literal("release"), run_id: id, offer: id, finished: z.boolean() }),
]);
export type RunnerMessage = z.infer<typeof runnerMessageSchema>;

export const poolMessageSchema = z.discriminatedUnion("type", [
  /** `relaying` is as in the message of that name, and false if absent. */
  z.object({ type: z.literal("welcome"), version: id, relaying: z.boolean().optional() }),
  /** A proposal only: the job is the runner's once its start request is answered. */
  z.object({
    type: z.literal("offer"),
    run_id: id,
    agent: id,
    offer: id,
    session: id.optional(),
    /** Of a delegated run. Each depth has `concurrency` slots of its own. */
    depth: z.int().positive().optional(),
  }),
  /**
   * The run has news (a cancel, an answer): send a report, empty if need be, and obey its directives. A nudge can
   * overtake the answer to a start request. Report on every active run after each `welcome` too.
   */
  z.object({ type: z.literal("nudge"), run_id: id }),
  /** The pool repeats it after each hello, until the runner says that it is draining. */
  z.object({ type: z.literal("drain") }),
  /** Whether an unfinished run may need this runner for more calls. While one may, a draining runner stays. */
  z.object({ type: z.literal("relaying"), relaying: z.boolean() }),
  /** Make a call for the gateway, as relay.ts describes. */
  z.object({ type: z.literal("dial"), id }),
]);
export type PoolMessage = z.infer<typeof poolMessageSchema>;

export const runnerInfoSchema = z.object({
  id: z.string(),
  pool: z.string(),
  version: z.string(),
  active: z.int(),
  warm: z.int(),
  /** It has not been heard for `SILENT_AFTER_MS`, and gets no new work. */
  silent: z.boolean(),
  ...presence,
});
export type RunnerInfo = z.infer<typeof runnerInfoSchema>;

export const runnerListSchema = z.object({ runners: z.array(runnerInfoSchema) });

/** A pool's queue is counted no further. */
export const MAX_COUNTED_JOBS = 1000;

export const poolInfoSchema = z.object({
  name: z.string(),
  /** Those of the config that need a runner of this pool. With none, its runners get no work. */
  agents: z.array(z.string()),
  /** Jobs that wait for a runner, up to `MAX_COUNTED_JOBS`. */
  queued: z.int(),
  runners: z.array(
    runnerInfoSchema.extend({
      /** Those of `active` that another run delegated. They have slots of their own. */
      delegated: z.int(),
      /** Unfinished runs of `via = "runner"` agents whose calls it may carry. They take no slot. */
      relayed: z.int(),
    }),
  ),
});
export type PoolInfo = z.infer<typeof poolInfoSchema>;

export const poolListSchema = z.object({ pools: z.array(poolInfoSchema) });
