/**
 * Runs that an attempt starts, under its own token.
 *
 *   POST /runner/attempt/delegations                     DelegationRequest → Delegated
 *   POST /runner/attempt/delegations/{id}/wait           → Delegated, once it has ended or some seconds have passed
 *   POST /runner/attempt/delegations/{id}/cancel         → Delegated
 *   GET  /runner/attempt/delegations/{id}/artifacts/{n}  the bytes of one of its artifacts
 */
import { z } from "zod";
import { errorDetailSchema } from "./errors.ts";
import { fileInfoSchema, runSchema } from "./run.ts";

export const delegationRequestSchema = z.object({
  /** A repeated request gives the run that it started before. */
  key: z.string().min(1).max(64),
  agent: z.string().min(1).max(128),
  message: z.string(),
});
export type DelegationRequest = z.infer<typeof delegationRequestSchema>;

export const delegatedSchema = runSchema
  .pick({ id: true, status: true, agent: true, text: true, error: true })
  .extend({ artifacts: z.array(fileInfoSchema) });
export type Delegated = z.infer<typeof delegatedSchema>;

/** A refusal is an answer, since the runner would take a 429 for an outage and keep asking. */
export const delegationAnswerSchema = z.union([delegatedSchema, z.object({ refused: errorDetailSchema })]);
