/** What the gateway counts and records across runs. */
import { z } from "zod";

/** What the runs that one identity had with one agent, and that ended on one UTC day, have used. */
export const spendRowSchema = z.object({
  day: z.iso.date(),
  identity: z.string(),
  agent: z.string(),
  runs: z.int(),
  input_tokens: z.int(),
  output_tokens: z.int(),
  cost_usd: z.number(),
  run_ms: z.int(),
});
export type SpendRow = z.infer<typeof spendRowSchema>;

export const spendListSchema = z.object({ spend: z.array(spendRowSchema) });

export const auditRecordSchema = z.object({
  at: z.iso.datetime(),
  identity: z.string(),
  /** Such as `refused.agent_not_allowed`, `approval.allowed` or `token.created`. */
  action: z.string(),
  detail: z.string(),
  run_id: z.string().optional(),
});
export type AuditRecord = z.infer<typeof auditRecordSchema>;

export const auditListSchema = z.object({ records: z.array(auditRecordSchema), next_cursor: z.string().nullable() });
export type AuditList = z.infer<typeof auditListSchema>;
