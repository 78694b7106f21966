/** What a kind of HTTP agent must provide. It stores nothing, and knows no channel and no conversation. */
import type { AgentEvent } from "#protocol/events.ts";
import type { ApprovalAnswer, Job } from "#protocol/job.ts";
import type { RelayRequest } from "#protocol/relay.ts";
import type { RejectedFile, Usage } from "#protocol/run.ts";
import type { OfferedFile } from "../artifacts/intake.ts";
import type { StoredFile } from "../model/file.ts";

export interface UpstreamRequest {
  /** POST if there is a body, else GET. */
  method?: RelayRequest["method"];
  headers?: Record<string, string>;
  /** Sent as JSON unless the headers say otherwise. */
  body?: string | Uint8Array;
  /** Until the end of the response. Without it, the run's own time limit holds. */
  timeoutMs?: number;
}

export interface Connection<Config> {
  agent: Config;
  /** `path` lies below the endpoint. The key is added, and a redirect is an error. */
  fetch(this: void, path: string, request?: UpstreamRequest): Promise<Response>;
  /** Throws if it is not set. */
  secret(this: void, name: string): string;
}

/** Plain JSON by which work that was taken is found again, also after a restart. */
export type Handle = Record<string, string | number | boolean | undefined>;

export interface Call<Config> extends Connection<Config> {
  runId: string;
  identity: string;
  /** The id of the channel that the turn came from, if it came from chat. */
  channel: string | undefined;
  /** With the background that the agent needs in order to follow. */
  message: string;
  /** The message alone. */
  ownWords: string;
  /** The run's override, else the agent's `model`. */
  model: string | undefined;
  /** What a caller of `/v1/chat/completions` set besides its messages. */
  modelFields: Record<string, unknown> | undefined;
  /** `state` is what the session's last successful turn returned. */
  session: { key: string; state: Record<string, string> } | undefined;
  limits: Job["limits"];
  files: StoredFile[];
  openFile(file: StoredFile): Promise<Blob>;
  /** A signed link, for an upstream that fetches files itself. */
  linkTo(file: StoredFile): Promise<string>;
  /** The session's latest successful exchanges, oldest first, for an upstream with no memory of its own. */
  history(): { message: string; reply: string }[];
  /** Where this run's reply may be posted, with a token that is good for this run alone. */
  callback(): Promise<{ url: string; token: string }>;
  /** An `approval` event asks a person, whose answer comes to `Upstream.answer`. */
  emit(this: void, event: AgentEvent): void;
  /** News of long work: it enters the transcript, and a chat gets it at once as a message. */
  tell(news: string): void;
  /** Whether an approval is unanswered, or its answer has yet to be passed on. */
  awaitsAnswer(): boolean;
  /** Commits the handle now. Without one, a restart or a broken call ends the run, as its outcome is unknown. */
  keep(handle: Handle): void;
  /** Aborts on a stop or a timeout. `fetch` obeys it. */
  signal: AbortSignal;
}

export interface Result {
  text: string;
  /** Each is opened in its turn. One that throws, or is past a limit, is named with the reason. */
  files?: OfferedFile[];
  rejected?: RejectedFile[];
  usage?: Usage;
  state?: Record<string, string>;
}

/** Without `observeInMs`, only a callback or the time limit ends the run. */
export type Step = { result: Result } | { handle: Handle; observeInMs?: number };

export interface Callback {
  events?: AgentEvent[];
  result?: Result;
  error?: string;
}

/** A thrown `SallyportError` fails the run. Any other error is retried if a handle is kept, and else fails it too. */
export interface Upstream<Config> {
  /** Called at most once for a run. */
  send(call: Call<Config>): Promise<Step>;
  /** May be called any number of times. */
  observe?(call: Call<Config>, handle: Handle): Promise<Step>;
  cancel?(connection: Connection<Config>, handle: Handle): Promise<void>;
  answer?(connection: Connection<Config>, handle: Handle, answer: ApprovalAnswer): Promise<void>;
  /** Reads the body of an authenticated `POST /hooks/reply`. */
  readCallback?(body: unknown): Callback;
  /** A harmless call that spends no tokens. It throws with what is wrong, and may give a doubt. `origin` is ours. */
  probe?(connection: Connection<Config>, origin: string): Promise<string | void>;
}
