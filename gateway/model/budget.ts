import type { Budget } from "#protocol/config/budgets.ts";

/** A budget as it applies to one run. `identity` and `agent` say whose runs count against it: any, where absent. */
export type Allowance = Omit<Budget, "group">;

/** What was left under one cap when a run was admitted. */
export interface Headroom {
  unit: "usd" | "tokens" | "run_minutes";
  left: number;
  /** The end of the cap's period. A run that ends later is counted in the next. */
  until: number;
  /** The cap in words, to begin a sentence. */
  budget: string;
}

/** The ledger's word that a run may start. */
export interface BudgetPass {
  /** The key under which the ledger counts the run. */
  key: string;
  warnings: string[];
  headroom: Headroom[];
}
