/** What the gateway attests about a run that has ended. */
import { z } from "zod";

const label = z.string().max(1024);

export const MAX_RECEIPT_HOSTS = 200;

export const hostTrafficSchema = z.object({
  host: label,
  port: z.int(),
  allowed: z.boolean(),
  reason: label.optional(),
  connections: z.int(),
  bytes_sent: z.int(),
  bytes_received: z.int(),
});
export type HostTraffic = z.infer<typeof hostTrafficSchema>;

/** The part that only the runner can know. */
export const sandboxFactsSchema = z.object({
  image_id: label,
  runtime: label,
  limits: z.record(label, z.number()),
  hosts: z.array(hostTrafficSchema).max(MAX_RECEIPT_HOSTS),
  /** Names only. `exposed` means that the container held the real value. */
  secrets: z.array(z.object({ name: label, exposed: z.boolean() })).max(200),
});
export type SandboxFacts = z.infer<typeof sandboxFactsSchema>;
