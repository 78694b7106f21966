/** One turn, run as a channel's would be, since that is the path on which OpenClaw reads slash commands. */
import { getAgentScopedMediaLocalRoots } from "openclaw/plugin-sdk/media-local-roots";
import { saveMediaBuffer } from "openclaw/plugin-sdk/media-store";
import type { PluginApi, ReplyPayload } from "openclaw/plugin-sdk/plugin-entry";
import { isReplyPayloadTerminalContent, resolveOutboundMediaUrls } from "openclaw/plugin-sdk/reply-payload";
import { loadWebMediaRaw } from "openclaw/plugin-sdk/web-media";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, type Answer, type Attachment, type Inbound } from "./wire.ts";

const CHANNEL = "sallyport";
const ACCOUNT = "default";

function save({ name, mimeType, dataBase64 }: Attachment): ReturnType<typeof saveMediaBuffer> {
  return saveMediaBuffer(Buffer.from(dataBase64, "base64"), mimeType, "inbound", MAX_ATTACHMENT_BYTES, name);
}

/** OpenClaw's own loader decides which paths and URLs an agent may send, so that a reply cannot name just any file. */
async function answerFrom(payloads: ReplyPayload[], localRoots: string[]): Promise<Answer> {
  const texts = payloads.flatMap(({ text }) => text?.trim() || []);
  if (payloads.length > 0 && payloads.every(({ isError }) => isError)) return { error: texts.join("\n\n") };
  const sources = [...new Set(payloads.flatMap(resolveOutboundMediaUrls))];
  const attachments: Attachment[] = [];
  for (const source of sources.slice(0, MAX_ATTACHMENTS)) {
    const file = await loadWebMediaRaw(source, { maxBytes: MAX_ATTACHMENT_BYTES, localRoots }).catch(() => undefined);
    if (!file) continue;
    attachments.push({ name: file.fileName, mimeType: file.contentType, dataBase64: file.buffer.toString("base64") });
  }
  const missing = sources.length - attachments.length;
  if (missing > 0) texts.push(`${missing} of the ${sources.length} files could not be attached.`);
  if (texts.length + attachments.length === 0) return { error: "OpenClaw ended the turn without a reply." };
  return { message: texts.join("\n\n"), attachments };
}

export async function runTurn({ runtime }: PluginApi, turn: Inbound, abortSignal: AbortSignal): Promise<Answer> {
  const { agentId, message, sender } = turn;
  const cfg = runtime.config.current();
  const sessionKey = `agent:${agentId}:${turn.sessionKey}`.toLowerCase();
  const saved = await Promise.all(turn.attachments.map(save));
  const ctxPayload = runtime.channel.inbound.buildContext({
    channel: CHANNEL,
    accountId: ACCOUNT,
    messageId: turn.requestId,
    timestamp: Date.now(),
    from: `${CHANNEL}:${sender}`,
    sender: { id: sender, name: sender },
    conversation: { kind: "direct", id: turn.sessionKey, label: turn.channel ?? CHANNEL },
    route: { agentId, accountId: ACCOUNT, routeSessionKey: sessionKey },
    reply: { to: `${CHANNEL}:${turn.sessionKey}` },
    message: { rawBody: message },
    media: saved.map(({ path, contentType }) => ({ path, contentType })),
    // The gateway has decided that this sender may use the agent. OpenClaw's `commands.allowFrom` can narrow that.
    access: { commands: { authorized: true } },
    ...(message.trimStart().startsWith("/") && { command: { kind: "text-slash" } }),
  });

  const delivered = new Map<string, ReplyPayload[]>();
  const { admission, dispatched } = await runtime.channel.inbound.dispatch({
    cfg,
    channel: CHANNEL,
    accountId: ACCOUNT,
    route: { agentId, sessionKey },
    ctxPayload,
    delivery: {
      async deliver(payload: ReplyPayload, { kind }: { kind: string }): Promise<void> {
        if (isReplyPayloadTerminalContent(payload)) delivered.set(kind, [...(delivered.get(kind) ?? []), payload]);
      },
    },
    replyOptions: { sourceReplyDeliveryMode: "automatic", disableBlockStreaming: true, abortSignal },
    replyPipeline: {},
  });
  if (!dispatched) return { error: `OpenClaw declined the turn (${admission.kind}).` };
  const payloads = delivered.get("final") ?? delivered.get("block") ?? delivered.get("tool")?.slice(-1) ?? [];
  return answerFrom(payloads, getAgentScopedMediaLocalRoots(cfg, agentId));
}
