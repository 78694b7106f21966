/** `POST /hooks/reply`: an upstream's answer, or news, for a run that waits for it. */
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { sameSecret } from "../../channels/webhook.ts";
import { secretsOf } from "../../env.ts";
import { conversationOf } from "../../objects/stub.ts";
import { failedOutcome, outcomeOfResult } from "../../upstreams/files.ts";
import { upstreamFor } from "../../upstreams/registry.ts";
import { upstreamError } from "../../upstreams/responses.ts";
import { idInSessionName } from "../../upstreams/sending.ts";
import { bearerToken } from "../auth.ts";
import { readJson, type RequestContext } from "../router.ts";

/** A run's own token, or the standing `reply_token_env` of these agents. */
async function credentialOf(c: RequestContext): Promise<{ run?: string; agents: string[] }> {
  const token = bearerToken(c);
  const { signer, config } = c.get("deployment");
  const claims = await signer.unseal<{ run: string }>("callback", token);
  if (claims) return { run: claims.run, agents: [] };
  const agents: string[] = [];
  for (const { id, upstream } of config.agents) {
    const name = upstream && "reply_token_env" in upstream ? String(upstream.reply_token_env) : undefined;
    if (name && (await sameSecret(token, secretsOf(c.env)(name)))) agents.push(id);
  }
  if (agents.length === 0)
    throw new SallyportError(
      "unauthorized",
      "That is not a reply token.",
      "Send the token that came with the request.",
    );
  return { agents };
}

/** 202 means that nothing was waiting, and the reply is dropped. */
export async function replyHook(c: RequestContext): Promise<Response> {
  const credential = await credentialOf(c);
  const body = await readJson(c, z.looseObject({ requestId: z.string().nullish(), sessionKey: z.string().nullish() }));
  const id = credential.run ?? (body.requestId || idInSessionName(body.sessionKey ?? ""));
  const conversation = conversationOf(c.env, id);
  const waiting = await conversation.upstreamRun(id);
  const isTheirs = waiting && (credential.run !== undefined || credential.agents.includes(waiting.agent.id));
  const reply = isTheirs && upstreamFor(waiting.agent).readCallback?.(body);
  if (!reply) return c.json({ ok: true }, 202);
  const failure = reply.error === undefined ? undefined : failedOutcome(upstreamError(reply.error));
  const outcome = reply.result ? await outcomeOfResult(c.env.FILES, reply.result, waiting.limits) : failure;
  await conversation.appendFromUpstream(waiting.id, reply.events ?? [], outcome);
  return c.json({ ok: true });
}
