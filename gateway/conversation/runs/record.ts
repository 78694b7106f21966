import type { GatewayAgent } from "#protocol/config/agent.ts";
import type { Limits } from "#protocol/config/limits.ts";
import type { DeliveryState } from "#protocol/delivery.ts";
import type { ErrorDetail } from "#protocol/errors.ts";
import type { SandboxFacts } from "#protocol/receipt.ts";
import type { RejectedFile, Usage, WorkspaceRequest } from "#protocol/run.ts";
import type { StoredFile } from "../../artifacts/keys.ts";
import type { RemoteFile } from "../../channels/channel.ts";
import type { Allowance, Headroom } from "../../policy/budgets.ts";
import type { ChatDestination, Destination } from "../../policy/destinations.ts";
import type { Child, Lineage } from "../delegation/lineage.ts";
import type { Handle } from "../../upstreams/upstream.ts";

/** What every entrance makes of a request, once it is authorised. It pins all the config that its run will need. */
export interface Turn {
  conversation: string;
  identity: string;
  /** The only agents that the caller's token reaches, which binds what the run may delegate to. */
  tokenScope?: string[];
  lineage?: Lineage;
  source: string;
  /** Where the run's links point. */
  origin: string;
  configVersion: number;
  limits: Limits;
  agent: GatewayAgent;
  rule: number | null;
  selectionReason: string;
  /** It waits for no other turn, holds up none, and enters no session. */
  aside: boolean;
  /** The name that an API caller gave the conversation. */
  sessionName?: string;
  model?: string;
  /** The caller's time limit, which a runner holds against its own copy of the agent's. */
  timeoutMs?: number;
  /** For an `openai-compat` agent: what its caller set besides the messages, such as `temperature`. */
  modelFields?: Record<string, unknown>;
  workspace?: WorkspaceRequest;
  metadata?: Record<string, unknown>;
  files: StoredFile[];
  /** What is left to do for a chat's turn after the ack: to pass its budgets, and fetch what the platform holds. */
  unprepared?: { allowances: Allowance[]; files: RemoteFile[]; first: boolean };
  /** The key under which its budgets admitted it, what they warned of, and what they had left. */
  admission?: string;
  warnings?: string[];
  headroom?: Headroom[];
  /** Where the sender is. It gets the answer, and also progress, notices and approvals. */
  chat?: ChatDestination;
  /** Further places for the answer. */
  deliver: Destination[];
}

/** How far a call to an HTTP agent has come. */
export interface UpstreamState {
  /** Committed before the call leaves, so that it is never made twice. */
  sent?: boolean;
  handle?: Handle;
  /** Null while only a callback can move it on. */
  observeAt?: number | null;
  failures?: number;
  /** The approvals whose answers it has been given. */
  answered?: string[];
}

export interface Attempt {
  upstream?: UpstreamState;
  runner: string;
  offer: string;
  /** How many of its events are stored. */
  reported: number;
  /** The run has said that its runner is silent. */
  silent?: boolean;
  /** When it was cancelled, until its runner has been told. */
  cancelUnheardSince?: number;
  filesExpireAt: number;
}

/** What an orchestrator has taken on. */
export interface Work {
  handle: string;
  /** When the next step is due. */
  nextAt: number;
  /** How many steps in a row have failed. */
  failures: number;
  /** Set once the next step is to cancel the work: how the run will then end. */
  stopping?: ErrorDetail;
}

export interface Ending {
  error?: ErrorDetail & { retryable?: boolean };
  artifacts: StoredFile[];
  rejectedArtifacts: RejectedFile[];
  sandbox?: SandboxFacts;
  /** Where a stopped turn's work is: in its session and its artifacts, or in its artifacts alone. */
  kept?: "session" | "artifacts";
}

export type Phase = "lined_up" | "dispatched" | "started" | "ended";

export interface RunRecord extends Turn {
  id: string;
  phase: Phase;
  session?: { key: string; name: string };
  createdAt: number;
  startedAt?: number;
  endedAt?: number;
  /** When a dispatched or started run is given up. */
  deadline?: number;
  /** The number of the latest attempt. */
  attempts: number;
  attempt?: Attempt;
  work?: Work;
  cancelledBy?: string;
  /** The budget that it is being stopped for, in words. Such a stop is a cancel in its sender's name. */
  spentBudget?: string;
  /** `!undo` has taken it out of its session. */
  undone?: boolean;
  children?: Child[];
  /** Set while an approval is pending. */
  waitingSince?: number;
  toldNoRunner?: boolean;
  usage?: Usage;
  ending?: Ending;
  transcript: { events: number; bytes: number; cut: boolean };
  /** Notices that go before the answer. */
  notices: string[];
  progress: { doing?: string; tail: string; shown?: string; shownAt?: number; messageId?: string; off?: boolean };
  /** How the answer's delivery stands: `chat` first, then each of `deliver`. */
  deliveries: DeliveryState[];
}
