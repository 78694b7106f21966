/** Agents that already run elsewhere, and are reached over HTTP. */
import { z } from "zod";
import { agentPolicyFields } from "./agent-policy.ts";
import { endpointProblem } from "./endpoints.ts";
import { baseUrlSchema, envNameSchema, nameSchema } from "./fields.ts";
import type { Capability } from "./kinds.ts";

const httpAgentFields = {
  ...agentPolicyFields,
  endpoint: baseUrlSchema,
  /** Sent as a bearer token, by whichever side makes the call. */
  api_key_env: envNameSchema.optional(),
  /** `runner` reaches an endpoint on a runner's own network. The gateway is then told neither host nor key. */
  via: z.enum(["gateway", "runner"]).default("gateway"),
  pool: nameSchema.default("default"),
  /** Nothing is sent until one of the `approvers`, or an operator, has seen it and agreed. */
  require_approval: z.boolean().default(false),
};

function checkEndpoint({ endpoint, via }: { endpoint: string; via: string }, context: z.RefinementCtx): void {
  const message = URL.canParse(endpoint) && endpointProblem(endpoint, via);
  if (message) context.addIssue({ code: "custom", path: ["endpoint"], message });
}

/** OpenClaw's chat completions name an agent in `model`, give every caller an operator's powers, and skip commands. */
function checkNotOpenClaw({ id, model }: { id: string; model?: string }, context: z.RefinementCtx): void {
  if (!/^(openclaw($|[/:])|agent:)/i.test(model ?? id)) return;
  const message =
    'is wrong for an OpenClaw agent, whose sessions and slash commands would be lost. Use kind = "openclaw-channel", and run `sallyport integrations install openclaw`';
  context.addIssue({ code: "custom", path: ["kind"], message });
}

const openAiCompatSchema = z.strictObject({
  ...httpAgentFields,
  kind: z.literal("openai-compat"),
  /** A bare origin is taken to mean its `/v1`. */
  endpoint: baseUrlSchema.transform((url) => (new URL(url).pathname === "/" ? `${url}/v1` : url)),
});

const plainHttpSchema = z.strictObject({
  ...httpAgentFields,
  kind: z.literal("http"),
  /** Signs each request as Standard Webhooks describes. */
  signing_secret_env: envNameSchema,
});

const MINUTE_MS = 60_000;

function timeLimit(ms: number): z.ZodDefault<z.ZodInt> {
  return agentPolicyFields.timeout_ms.unwrap().default(ms);
}

const NO_MODEL = "cannot be set, since this kind of agent is never told a model: choose it in the agent's own settings";

/** For protocols with no place for a model, where a choice would be dropped without a word. */
const modellessFields = {
  ...httpAgentFields,
  model: agentPolicyFields.model.refine((model): boolean => model === undefined, NO_MODEL),
  allow_model_override: agentPolicyFields.allow_model_override.refine((allowed): boolean => !allowed, NO_MODEL),
};

const wordSchema = z.string().trim().min(1).max(256);

const hermesSchema = z.strictObject({
  ...httpAgentFields,
  kind: z.literal("hermes"),
  timeout_ms: timeLimit(10 * MINUTE_MS),
});

const ironClawSchema = z.strictObject({
  ...modellessFields,
  kind: z.literal("ironclaw"),
  /** IronClaw's HTTP_WEBHOOK_SECRET. */
  signing_secret_env: envNameSchema,
});

const zeroClawSchema = z.strictObject({
  ...modellessFields,
  kind: z.literal("zeroclaw"),
  webhook_secret_env: envNameSchema.optional(),
  zeroclaw_agent: wordSchema.optional(),
});

const openClawChannelSchema = z.strictObject({
  ...modellessFields,
  kind: z.literal("openclaw-channel"),
  timeout_ms: timeLimit(10 * MINUTE_MS),
  /** What the plugin presents at `/hooks/reply`. */
  reply_token_env: envNameSchema,
  openclaw_agent_id: wordSchema.toLowerCase().default("main"),
});

const openClawHookSchema = z.strictObject({
  ...httpAgentFields,
  kind: z.literal("openclaw-hook"),
  openclaw_agent_id: wordSchema.toLowerCase().optional(),
  /** One of OpenClaw's `hooks.allowedSessionKeyPrefixes`. Without it, OpenClaw remembers nothing between turns. */
  session_prefix: wordSchema.optional(),
  /** Where OpenClaw itself is to post the answer. */
  announce: z.strictObject({ channel: wordSchema, to: wordSchema }).optional(),
});

export const MAX_SKILLS = 50;

export const a2aAgentSchema = z.strictObject({
  ...modellessFields,
  kind: z.literal("a2a"),
  /** What people can find it by. */
  skills: z.array(wordSchema.toLowerCase()).max(MAX_SKILLS).default([]),
  timeout_ms: timeLimit(24 * 60 * MINUTE_MS),
});

const paperclipSchema = z.strictObject({
  ...modellessFields,
  kind: z.literal("paperclip"),
  timeout_ms: timeLimit(24 * 60 * MINUTE_MS),
  company_id: wordSchema,
  assignee_id: wordSchema,
  project_id: wordSchema.optional(),
});

export const HTTP_AGENT_SCHEMAS = [
  openAiCompatSchema.superRefine(checkEndpoint).superRefine(checkNotOpenClaw),
  plainHttpSchema.superRefine(checkEndpoint),
  hermesSchema.superRefine(checkEndpoint),
  ironClawSchema.superRefine(checkEndpoint),
  zeroClawSchema.superRefine(checkEndpoint),
  openClawChannelSchema.superRefine(checkEndpoint),
  openClawHookSchema.superRefine(checkEndpoint),
  a2aAgentSchema.superRefine(checkEndpoint),
  paperclipSchema.superRefine(checkEndpoint),
] as const;

export const httpAgentSchema = z.discriminatedUnion("kind", HTTP_AGENT_SCHEMAS);
export type HttpAgent = z.infer<typeof httpAgentSchema>;
export type HttpAgentOf<Kind extends HttpAgent["kind"]> = Extract<HttpAgent, { kind: Kind }>;

export const HTTP_CAPABILITIES: Record<HttpAgent["kind"], readonly Capability[]> = {
  "openai-compat": ["cancellation", "sessions"],
  http: ["sessions"],
  hermes: ["cancellation", "structured_events", "sessions", "approval_interception"],
  ironclaw: ["sessions"],
  zeroclaw: ["sessions"],
  "openclaw-channel": ["cancellation", "sessions"],
  "openclaw-hook": [],
  a2a: ["cancellation", "sessions"],
  paperclip: ["cancellation"],
};

export function isHttpAgent(agent: object): agent is HttpAgent {
  return "endpoint" in agent;
}

/** Stands where the origin of an agent behind a runner would. The name can never resolve. */
const HIDDEN_ORIGIN = "https://runner.invalid";

/** The path stays for kinds that work out their routes from it. For the others it may be a secret. */
export function gatewayPartOfHttpAgent(agent: HttpAgent): HttpAgent {
  if (agent.via === "gateway") return agent;
  const path = agent.kind === "http" || agent.kind === "openai-compat" ? "/hidden" : new URL(agent.endpoint).pathname;
  return { ...agent, endpoint: HIDDEN_ORIGIN + path.replace(/\/$/, ""), api_key_env: undefined };
}
