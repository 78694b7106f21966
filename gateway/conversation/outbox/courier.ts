import type { SendOutcome } from "../../channels/channel.ts";

/** Carries one letter to its destination. */
export interface Courier {
  /** Sending a part again with the same key cannot double it. */
  idempotent: boolean;
  /** A part that was accepted may be reported failed later. */
  mayBounce?: boolean;
  render(markdown: string): Promise<unknown[]>;
  send(part: unknown, key: string, replaces: string | undefined): Promise<SendOutcome>;
}
