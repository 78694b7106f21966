/** Agents that already run elsewhere, and are reached over HTTP. */
import { z } from "zod";
import { isLoopback, isPlainlyPrivate } from "../addresses.ts";
import { parseAuthority } from "../hosts.ts";
import { agentPolicyFields } from "./agent-policy.ts";
import { baseUrlSchema, envNameSchema, nameSchema } from "./fields.ts";
import type { Capability } from "./kinds.ts";

const httpAgentFields = {
  ...agentPolicyFields,
  endpoint: baseUrlSchema,
  /** Sent as a bearer token, by whichever side makes the call. */
  api_key_env: envNameSchema.optional(),
  /** `runner` reaches an endpoint on a runner's own network. The gateway is then told neither endpoint nor key. */
  via: z.enum(["gateway", "runner"]).default("gateway"),
  pool: nameSchema.default("default"),
};

/** Why the gateway must not call this URL, if there is a reason. */
export function endpointProblem(endpoint: string): string | undefined {
  const url = new URL(endpoint);
  const host = parseAuthority(url.host)?.host;
  if (host === undefined) return "must have a valid host";
  if (isLoopback(host)) return undefined;
  if (isPlainlyPrivate(host)) return 'is a private address, which only a runner may reach: set via = "runner"';
  return url.protocol === "https:" ? undefined : 'must be https, unless it is on loopback or has via = "runner"';
}

function checkEndpoint({ endpoint, via }: { endpoint: string; via: string }, context: z.RefinementCtx): void {
  if (!URL.canParse(endpoint)) return;
  const { username, password } = new URL(endpoint);
  const direct = via === "gateway" ? endpointProblem(endpoint) : undefined;
  const message = username || password ? "must not hold a password: use api_key_env" : direct;
  if (message) context.addIssue({ code: "custom", path: ["endpoint"], message });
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

export const HTTP_AGENT_SCHEMAS = [
  openAiCompatSchema.superRefine(checkEndpoint),
  plainHttpSchema.superRefine(checkEndpoint),
] as const;

export const httpAgentSchema = z.discriminatedUnion("kind", HTTP_AGENT_SCHEMAS);
export type HttpAgent = z.infer<typeof httpAgentSchema>;
export type HttpAgentOf<Kind extends HttpAgent["kind"]> = Extract<HttpAgent, { kind: Kind }>;

export const HTTP_CAPABILITIES: Record<HttpAgent["kind"], readonly Capability[]> = {
  "openai-compat": ["cancellation", "sessions"],
  http: ["sessions"],
};

export function isHttpAgent(agent: object): agent is HttpAgent {
  return "endpoint" in agent;
}

/** Stands where the endpoint of an agent behind a runner would. The name can never resolve. */
const HIDDEN_ENDPOINT = "https://runner.invalid/hidden";

export function gatewayPartOfHttpAgent(agent: HttpAgent): HttpAgent {
  return agent.via === "runner" ? { ...agent, endpoint: HIDDEN_ENDPOINT, api_key_env: undefined } : agent;
}
