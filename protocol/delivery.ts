import { z } from "zod";

/** `unknown`: the message left, and no answer said whether it arrived. */
export const deliveryStateSchema = z.enum(["pending", "sent", "failed", "unknown"]);
export type DeliveryState = z.infer<typeof deliveryStateSchema>;

/** One message that did not arrive, or may not have. */
export const failedDeliverySchema = z.object({
  id: z.string(),
  run_id: z.string().optional(),
  identity: z.string(),
  to: z.string(),
  state: z.enum(["failed", "unknown"]),
  reason: z.string(),
  at: z.iso.datetime(),
});
export type FailedDelivery = z.infer<typeof failedDeliverySchema>;

export const failedDeliveryListSchema = z.object({
  deliveries: z.array(failedDeliverySchema),
  next_cursor: z.string().nullable(),
});
export type FailedDeliveryList = z.infer<typeof failedDeliveryListSchema>;
