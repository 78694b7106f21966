/** Sends a message to a chat through its channel, with a long reply and any patch as files. */
import { PATCH_NAME } from "#protocol/job.ts";
import { Bucket } from "../artifacts/bucket.ts";
import { storeFile } from "../artifacts/intake.ts";
import { expiryOf, sessionPrefix } from "../artifacts/keys.ts";
import { linkTo } from "../artifacts/links.ts";
import type { Channel, SendContext } from "../channels/channel.ts";
import { fitReply } from "../channels/fit-reply.ts";
import type { Sender } from "../conversation/outbox/deliver.ts";
import type { OutboxMessage } from "../conversation/outbox/queue.ts";
import type { Env } from "../env.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { ChatDestination } from "../model/destination.ts";
import type { StoredFile } from "../model/file.ts";
import type { Signer } from "../signer.ts";

const PATCH_GONE = "The session's changes could not be read. Send `!diff` to try again.";
/** Stands for the longer of a message's two captions, the one that it is sent with and the one that it is edited to. */
const ROOM_FOR_CAPTION = "x".repeat(400);

function storeReply(env: Env, message: OutboxMessage, markdown: string): Promise<StoredFile> {
  const blob = new Blob([markdown]);
  const file = {
    name: "reply.md",
    type: "text/markdown",
    body: blob.stream() as ReadableStream<Uint8Array>,
    size: blob.size,
  };
  return storeFile(env.FILES, file, { ...message.author.limits, file_bytes: blob.size }, Date.now());
}

/** A copy, since a link in a chat has to outlive the session's next turn. */
async function copyPatch(env: Env, { patch, author }: OutboxMessage): Promise<StoredFile | undefined> {
  const object = patch && (await new Bucket(env).get(sessionPrefix(patch.session) + patch.blob));
  if (!object) return undefined;
  const file = { name: PATCH_NAME, type: patch.type, body: object.body, size: object.size };
  const copy = await storeFile(env.FILES, file, author.limits, Date.now());
  await ledgerOf(env).expectExpiry(expiryOf(copy.key));
  return copy;
}

/** Answers, approvals and questions are what people wait for. */
function toneOf({ role, buttons, edits }: OutboxMessage): SendContext["tone"] {
  if (role === "progress") return "progress";
  return role === "answer" || (buttons && !edits) ? "alert" : undefined;
}

export function chatSender(
  env: Env,
  signer: Signer,
  channel: Channel,
  message: OutboxMessage,
  to: ChatDestination,
): Sender {
  const { buttons, caption, mention, progress } = message;
  const open = async (key: string): Promise<Blob | undefined> =>
    expiryOf(key) > Date.now() ? (await new Bucket(env).get(key))?.blob() : undefined;
  // A question and the edit that takes its buttons away must be laid out alike, so both have a list of buttons.
  const renderText = (markdown: string): unknown[] =>
    channel.render({ markdown, attachments: [], buttons: buttons ?? [] });

  async function renderWhole(whole: string, withButtons: boolean): Promise<unknown[]> {
    const patch = await copyPatch(env, message);
    if (message.patch && !patch) return renderText(PATCH_GONE);
    const { markdown, needsFile: long } = fitReply(channel, whole);
    const files = [long && (await storeReply(env, message, whole)), patch, ...message.files].flatMap(
      (file) => file || [],
    );
    const attachments = files.map(async (file) => ({
      ...file,
      url: await linkTo(signer, message.author.origin, file),
    }));
    return channel.render({
      markdown,
      attachments: await Promise.all(attachments),
      buttons: withButtons ? buttons : undefined,
      mention,
    });
  }

  return {
    idempotent: channel.idempotent,
    reportsFailuresLater: channel.reportsFailuresLater,
    canEdit: channel.editEveryMs !== undefined,
    async render(body, inPlace) {
      if (caption === undefined) return renderWhole(body, true);
      // A long body is sent whole, with any file, before a message of the caption alone. An edit changes only that one.
      const short = body.length < channel.longReplyChars && renderText(`${body}\n\n${ROOM_FOR_CAPTION}`).length === 1;
      if (message.edits) return renderText(short && inPlace ? `${caption}\n\n${body}` : caption);
      if (short) return renderText(`${body}\n\n${caption}`);
      return [...(await renderWhole(body, false)), ...renderText(caption)];
    },
    async send(part, key, replaces) {
      const streamed = progress && (await channel.stream?.start(to, progress));
      if (streamed?.kind === "sent" || streamed?.kind === "unknown") return streamed;
      const webhookUrl = `${message.author.origin}/channels/${to.channel}`;
      return channel.send(to, part, { key, replaces, open, tone: toneOf(message), webhookUrl });
    },
  };
}
