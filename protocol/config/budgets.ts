import { z } from "zod";
import { nameSchema } from "./fields.ts";

const cap = z.number().positive().optional();

/**
 * Every budget that matches a run applies to it. Each identity has the allowance to itself, except where a budget
 * names only an agent: that one is shared by all who use the agent.
 */
export const budgetSchema = z
  .strictObject({
    identity: nameSchema.optional(),
    group: nameSchema.optional(),
    agent: nameSchema.optional(),
    /** The calendar day or month, in UTC. */
    period: z.enum(["day", "month"]).default("month"),
    usd: cap,
    tokens: cap,
    run_minutes: cap,
    /** The share of a cap at which the sender is warned. */
    warn_at: z.number().positive().max(1).default(0.8),
    requests_per_minute: z.int().positive().optional(),
    concurrent_runs: z.int().positive().optional(),
  })
  .refine(
    (budget) =>
      budget.usd ?? budget.tokens ?? budget.run_minutes ?? budget.requests_per_minute ?? budget.concurrent_runs,
    "needs one of usd, tokens, run_minutes, requests_per_minute or concurrent_runs",
  );
export type Budget = z.infer<typeof budgetSchema>;
