/** What the recorder of a storage format and its test agree on. */
import type { Run } from "#protocol/run.ts";
import type { FakeTelegram } from "#test/support/platforms/telegram.ts";
import type { Hook } from "#test/support/platforms/platform.ts";
import type { Dump } from "./dump.ts";

/** So that nothing in a recording ever expires. */
const CENTURY_MS = 100 * 365 * 86_400_000;
const LASTING = ["file_retention", "session_retention", "run_retention", "dedupe_retention"]
  .concat("runner_wait", "runner_grace", "delivery_retry", "progress_after")
  .map((limit) => `${limit}_ms = ${CENTURY_MS}`);

export const ADA = "2";
/** Stands in a recording for the address of the fake platform. */
export const PLATFORM = "http://platform.invalid";

export const configFor = (telegram: FakeTelegram) => `
limits = { ${LASTING.join(", ")} }
identities = [{ id = "ada", aliases = [{ channel = "telegram", id = ${ADA} }] }]
routing = [{ default_agent = "one", allowed_agents = ["*"] }]
agents = [{ id = "one", kind = "cli", command = "cat" }]
${telegram.config()}`;

export interface Recording {
  /** The tokens and keys in a recording were made for it, and open nothing else. */
  tokens: { member: string; runner: string; revoked: string };
  finished: Run;
  started: { id: string; runner: string; token: string };
  queued: string;
  /** A message that ran, and whose answer the platform has not taken yet. */
  unanswered: Hook;
  state: Dump;
}
