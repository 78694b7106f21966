/** What an exit is given to send, and what comes of sending it. */
import type { Artifact } from "#protocol/run.ts";

export interface Attachment extends Artifact {
  /** For `SendContext.open`. */
  key: string;
}

export interface Reply {
  markdown: string;
  attachments: Attachment[];
  /** The Markdown already says what to type, so a channel without buttons leaves them out. */
  buttons?: { label: string; command: string }[];
}

export type SendOutcome =
  | { kind: "sent"; messageId?: string }
  /** The platform certainly did not take it. */
  | { kind: "retry"; reason: string; afterMs?: number }
  | { kind: "failed"; reason: string }
  /** The request left, and no answer came. */
  | { kind: "unknown"; reason: string };
