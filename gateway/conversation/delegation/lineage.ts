/** A delegated run lives beside its parent, holding up no turn, so that one transaction sees both. */
import type { ChatDestination } from "../../policy/destinations.ts";

export interface Lineage {
  parent: string;
  /** 1 for the child of a run that a person started. */
  depth: number;
  /** The lowest limits of all the runs above it. */
  maxDepth: number;
  maxRuns: number;
  /** Where the first run came from. Its routing rule applies, and approvals are asked there. */
  chat?: ChatDestination;
}

export interface Child {
  id: string;
  /** The parent's attempt that asked for it, and that request's key. */
  attempt: number;
  key: string;
}
