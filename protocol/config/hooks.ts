/** Named webhooks. */
import { z } from "zod";
import { deliverySchema } from "../run.ts";
import { baseUrlSchema, envNameSchema, nameSchema } from "./fields.ts";

const RESERVED_IDS = ["agent", "reply"];

/** Who a hook or a schedule acts as, and where its answer goes. Routing judges it as that identity's own request. */
export const automationFields = {
  identity: nameSchema,
  agent: nameSchema.optional(),
  deliver: z.array(deliverySchema).max(8).default([]),
};

const scalarSchema = z.union([z.string(), z.number(), z.boolean()]);

export interface Filter {
  [key: string]: z.infer<typeof scalarSchema> | z.infer<typeof scalarSchema>[] | Filter;
}

/** TOML makes tables of dotted keys, and keeps quoted ones whole. Both mean the same path. */
const filterSchema: z.ZodType<Filter> = z
  .record(z.string(), z.union([scalarSchema, z.array(scalarSchema), z.lazy(() => filterSchema)]))
  // A schema that holds itself can be described only by name.
  .meta({ id: "HookFilter" });

const paperclipPresetSchema = z.strictObject({
  url: baseUrlSchema.transform((url) => url.replace(/\/api$/, "")),
  /** The key of the Paperclip agent that this hook stands for. */
  api_key_env: envNameSchema,
  company_id: z
    .string()
    .trim()
    .regex(/^[\w-]{1,128}$/, "must be the company's id in Paperclip"),
});
export type PaperclipPreset = z.infer<typeof paperclipPresetSchema>;

export const hookSchema = z.strictObject({
  id: nameSchema.refine((id) => !RESERVED_IDS.includes(id), "is the name of a built-in route. Choose another"),
  ...automationFields,
  /** `standard` if absent, or `bearer` for Paperclip, which signs nothing. */
  signature: z.enum(["standard", "github", "bearer"]).optional(),
  secret_env: envNameSchema,
  /** GitHub's event names, or the `type` of the payload. All, if absent. */
  events: z.array(z.string().trim()).optional(),
  filter: filterSchema.optional(),
  /** Mustache, over the payload. Without `message`, the agent gets the payload itself. */
  message: z.string().min(1).optional(),
  session: z.string().min(1).optional(),
  paperclip: paperclipPresetSchema.optional(),
});
export type Hook = z.infer<typeof hookSchema>;
