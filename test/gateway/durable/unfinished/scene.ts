/** What the recorder of unfinished work and its test agree on. */
import type { FakeTelegram } from "#test/support/platforms/telegram.ts";
import type { Dump } from "../formats/dump.ts";

/** The keys of stored files hold their expiry, and are not moved in time with the rest of a recording. */
const CENTURY_MS = 100 * 365 * 86_400_000;

export const ADA = "2";
/** These stand in a recording for the addresses of the fake platform and the fake A2A agent. */
export const [PLATFORM, REMOTE] = ["http://platform.invalid", "http://remote.invalid"];
/** Ada's group chats, by what is unfinished in each. */
export const CHATS = { asking: "-1", undelivered: "-2", preparing: "-3" };

export const SCHEDULE = `schedules = [{ id = "tick", cron = "* * * * *", identity = "ada", agent = "one", message = "tick" }]`;

export const configFor = (telegram: FakeTelegram, schedule = "") => `
${schedule}
limits = { file_retention_ms = ${CENTURY_MS}, progress_after_ms = 2000 }
identities = [{ id = "ada", aliases = [{ channel = "telegram", id = ${ADA} }] }, { id = "bob" }]
routing = [{ default_agent = "one", allowed_agents = ["*"] }]
budgets = [{ identity = "bob", usd = 100, concurrent_runs = 7 }]
agents = [
  { id = "one", kind = "cli", command = "cat", delegate = { agents = ["absent"] } },
  { id = "absent", kind = "cli", command = "cat" },
  { id = "town", kind = "orchestrator", submit = ["a"], status = ["b"], cancel = ["c"], status_every_ms = 100000 },
]
${telegram.config()}`;

export interface Recording {
  madeAt: number;
  /** The tokens and keys in a recording were made for it, and open nothing else. */
  tokens: { bob: string; scoped: string; runner: string };
  /** The ids of Bob's runs. */
  runs: Record<"ended" | "dispatched" | "linedUp" | "parent" | "child" | "stopping" | "resting" | "remote", string>;
  /** The tokens of the attempts that were under way. */
  attempts: Record<"asking" | "parent" | "stopping", string>;
  /** What the platform showed, and the task that the A2A agent had taken. */
  messages: FakeTelegram["messages"];
  task: { id: string; session?: string };
  state: Dump;
}
