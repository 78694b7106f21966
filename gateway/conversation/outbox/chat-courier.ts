import { PATCH_NAME } from "#protocol/job.ts";
import { storeFile } from "../../artifacts/intake.ts";
import { expiryOf, sessionPrefix, type StoredFile } from "../../artifacts/keys.ts";
import { linkTo } from "../../artifacts/links.ts";
import type { Channel } from "../../channels/channel.ts";
import { fitReply } from "../../channels/fit-reply.ts";
import type { Signer } from "../../directory/signer.ts";
import { ledgerOf } from "../../objects.ts";
import type { ChatDestination } from "../../policy/destinations.ts";
import type { Context } from "../context.ts";
import type { Courier } from "./courier.ts";
import type { Letter } from "./letters.ts";

const PATCH_GONE = "The session's changes could not be read. Send `!diff` to try again.";

function storeReply(context: Context, letter: Letter, markdown: string): Promise<StoredFile> {
  const blob = new Blob([markdown]);
  const file = {
    name: "reply.md",
    type: "text/markdown",
    body: blob.stream() as ReadableStream<Uint8Array>,
    size: blob.size,
  };
  return storeFile(context.env.FILES, file, { ...letter.author.limits, file_bytes: blob.size }, context.now());
}

/** A copy, since a link in a chat has to outlive the session's next turn. */
async function copyPatch(context: Context, { patch, author }: Letter): Promise<StoredFile | undefined> {
  const object = patch && (await context.env.FILES.get(sessionPrefix(patch.session) + patch.blob));
  if (!object) return undefined;
  const body = object.body as ReadableStream<Uint8Array>;
  const file = { name: PATCH_NAME, type: patch.type, body, size: object.size };
  const copy = await storeFile(context.env.FILES, file, author.limits, context.now());
  await ledgerOf(context.env).expectExpiry(expiryOf(copy.key));
  return copy;
}

export function chatCourier(
  context: Context,
  signer: Signer,
  channel: Channel,
  letter: Letter,
  to: ChatDestination,
): Courier {
  const open = async (key: string): Promise<Blob | undefined> =>
    expiryOf(key) > context.now() ? (await context.env.FILES.get(key))?.blob() : undefined;
  return {
    idempotent: channel.idempotent,
    mayBounce: channel.mayBounce,
    async render(whole) {
      const patch = await copyPatch(context, letter);
      if (letter.patch && !patch) return channel.render({ markdown: PATCH_GONE, attachments: [] });
      const { markdown, needsFile: long } = fitReply(channel, whole);
      const files = [long && (await storeReply(context, letter, whole)), patch, ...letter.files].flatMap(
        (file) => file || [],
      );
      const attachments = files.map(async (file) => ({
        ...file,
        url: await linkTo(signer, letter.author.origin, file),
      }));
      return channel.render({ markdown, attachments: await Promise.all(attachments), buttons: letter.buttons });
    },
    send: (part, key, replaces) => channel.send(to, part, { key, replaces, open }),
  };
}
