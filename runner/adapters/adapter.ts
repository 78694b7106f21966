/** What an adapter is given and must give. It runs in the runner, and knows nothing of Docker or the gateway. */
import type { Duplex, Readable, Writable } from "node:stream";
import type { AgentEvent, ApprovalRequest } from "#protocol/events.ts";
import type { ApprovalAnswer, Job } from "#protocol/job.ts";
import type { Usage } from "#protocol/run.ts";
import type { Exit, Listing } from "#protocol/shim.ts";
import type { Question, Reply, StdioServer, Traits } from "./api.ts";

export { SallyportError } from "#protocol/errors.ts";
export { PATHS } from "#protocol/shim.ts";
export type { AgentEvent, ApprovalAnswer, ApprovalRequest, Exit, Listing, StdioServer, Traits, Usage };

/** The agent no longer knows the session that `resume` names, and has done nothing. */
export class SessionGone extends Error {
  override readonly name = "SessionGone";
}

/** A process in the container. Read both outputs, or it blocks when one fills. They end when it exits. */
export interface AgentProcess {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Rejects if the container ends first, or if a held process cannot run its program. */
  exit: Promise<Exit>;
  signal(name: NodeJS.Signals): Promise<void>;
}

export interface Command {
  argv: string[];
  /** Added to the agent's own environment. */
  env?: Record<string, string>;
  /** The workspace, unless given. */
  cwd?: string;
}

/** The container. All that comes out of it is the agent's to forge: check it, and bound what you keep of it. */
export interface Sandbox {
  spawn(command: Command): Promise<AgentProcess>;
  /** Kills every process that was started in it, and all of theirs. */
  killAll(): Promise<void>;
  /** Makes the folders on the way. */
  writeFile(path: string, content: string | Uint8Array | AsyncIterable<Uint8Array>, mode?: number): Promise<void>;
  /** Refuses a link or a special file. */
  readFile(path: string): Promise<Readable>;
  /** Up to `limit` entries at any depth. A folder that does not exist is empty. */
  list(path: string, limit: number): Promise<Listing>;
  link(path: string, target: string): Promise<void>;
  /** Opens ports on the container's 127.0.0.1. */
  listen(ports: number[], onConnection: (port: number, connection: Duplex) => void): Promise<void>;
}

/** What an adapter keeps between the turns of a session, such as the id to resume by. */
export type SessionState = Record<string, string>;

export interface LaunchOptions {
  /** The run's override, else the agent's `model`. */
  model?: string;
  resume?: SessionState;
  step?: Job["step"];
  /** The runner's own, whose tools need no permission. */
  mcpServers?: Record<string, StdioServer>;
  /** The agent's environment, with each broker's base URL. */
  env: Readonly<Record<string, string>>;
}

export type LaunchFile = { path: string; content: string; mode?: number } | { path: string; linkTo: string };

export interface Launch extends Command {
  /** Put in place before the process starts. */
  files?: LaunchFile[];
  /**
   * The program does nothing until it is given a turn, so it may be started in a warm container. That has no network
   * and no files of the job yet. A run whose launch turns out to differ gets a new process.
   */
  startEarly?: boolean;
}

/** A file that was sent in, and is in place. */
export interface InputFile {
  path: string;
  name: string;
  type: string;
}

/** A message that was sent to the running turn. Call `taken` or `missed` once the program has said which it is. */
export interface Message {
  text: string;
  files: InputFile[];
  taken(this: void): void;
  missed(this: void): void;
}

export interface Turn<Config> extends LaunchOptions {
  agent: Config;
  message: string;
  files: InputFile[];
  limits: Job["limits"];
  process: AgentProcess;
  sandbox: Sandbox;
  /** Aborts on a cancel, a timeout or an interruption. The runner then stops the process without waiting for the adapter. */
  signal: AbortSignal;
  /** Adds to the transcript. The runner splits, clips and bounds what it is given. */
  emit(this: void, event: Exclude<AgentEvent, { type: "approval" | "question" | "message" }>): void;
  /** Gives the state by which the next turn can go on, should this one be stopped. */
  checkpoint?(this: void, state: SessionState): void;
  /** Asks a person. The wait does not count towards the time limit. */
  ask(this: void, request: Omit<ApprovalRequest, "id">): Promise<ApprovalAnswer>;
  question?(this: void, question: Question): Promise<Reply>;
  /** For a program that can take a message while it works. Any other is interrupted and resumed. */
  onMessage?(this: void, deliver: (message: Message) => void): void;
}

export interface TurnResult {
  /** The reply. The runner cuts it at `limits.reply_bytes`, with a notice. */
  text: string;
  usage?: Usage;
  /** Comes back as `resume` in the session's next turn. */
  state?: SessionState;
  /** Work that goes on elsewhere, for a later step to look at. */
  handle?: string;
}

export type Readiness = { state: "ready" } | { state: "needs_credentials" | "unreachable"; detail: string };

export interface Adapter<Config> {
  /** Whether the files in `PATHS.artifacts` go back with the reply. */
  artifacts: boolean;
  /**
   * Its process may be made in a warm container, and held there until the job. A program that cannot be run then shows
   * only as `exit` rejecting, so `turn` must await that.
   */
  canBeHeld?: boolean;
  traits?(agent: Config): Traits;
  /** Sees no job and has no side effects: it is called for warm containers too. */
  launch(agent: Config, options: LaunchOptions): Launch;
  /** Readies a process that was started early, with no job yet. If that fails, the job gets a new process. */
  prime?(agent: Config, options: LaunchOptions, process: AgentProcess): Promise<void>;
  /** Fails the run by throwing a `SallyportError`. The process need not have exited when it returns. */
  turn(turn: Turn<Config>): Promise<TurnResult>;
  /** Finds out, without a turn, whether the launched process could take one. */
  probe?(agent: Config, options: LaunchOptions, process: AgentProcess): Promise<Readiness>;
}
