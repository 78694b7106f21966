/** A request's wish for JSON, which an agent can be asked to follow and cannot be made to. */
import { z } from "zod";
import type { GatewayAgent } from "#protocol/config/agent.ts";
import { isCodingKind } from "#protocol/config/kinds.ts";
import { isAgentCommand } from "../../conversation/sessions/sessions.ts";
import type { RequestContext } from "../router.ts";

export const WARNING_HEADER = "x-sallyport-warning";

/** A chat completion's `response_format`, or a response's `text.format`. One that cannot be read asks for nothing. */
export const formatSchema = z
  .object({
    type: z.enum(["json_object", "json_schema"]),
    schema: z.unknown().optional(),
    json_schema: z.object({ schema: z.unknown().optional() }).nullish(),
  })
  .transform(({ schema, json_schema }) => ({ schema: json_schema?.schema ?? schema }))
  .optional()
  .catch(undefined);

/** Gives the message with the format added in words, and tells the caller what became of it. A plain command's input stays as it is. */
export function withFormat(
  c: RequestContext,
  agent: GatewayAgent,
  message: string,
  format: z.output<typeof formatSchema>,
): string {
  if (!format) return message;
  const readsWords = (isCodingKind(agent.kind) || agent.upstream !== undefined) && !isAgentCommand(message);
  const fate = readsWords ? "was put to the agent in words, and is not enforced" : "was ignored";
  c.header(WARNING_HEADER, `The response format ${fate}.`);
  const schema = format.schema ? ` It must fit this JSON Schema: ${JSON.stringify(format.schema)}` : "";
  return readsWords
    ? `${message}\n\n[Reply with JSON alone, with no other words and no code fence.${schema}]`
    : message;
}
