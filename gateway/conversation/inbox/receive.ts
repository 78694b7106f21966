/** Takes in a chat message: once only, and with an answer to its sender whatever becomes of it. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Deployment } from "../../directory/deployment.ts";
import { records } from "../../durable/database.ts";
import { log } from "../../log.ts";
import type { ChatDestination } from "../../policy/destinations.ts";
import { parseCommand, runCommand } from "../commands/commands.ts";
import type { Context } from "../context.ts";
import { feedRefusal } from "../ledger-feed.ts";
import type { Author } from "../outbox/letters.ts";
import { postNotice } from "../outbox/post.ts";
import { chatOf, startTurn, type Arrival, type Visit } from "./chat-turn.ts";
import { findKey, rememberKey } from "./dedupe.ts";

/** Nothing marks an album's last item, so it is closed when no more has come for this long. */
const ALBUM_QUIET_MS = 1000;
const MAX_ALBUM_FILES = 100;

function act(visit: Visit): string | undefined {
  const { text, notice } = visit.message;
  if (notice) return notice;
  const command = parseCommand(text);
  try {
    // Nested, so that a refusal leaves nothing behind but its dedupe key.
    return visit.context.db.transaction(() => {
      if (command) return runCommand(visit, command);
      startTurn(visit, text);
      return undefined;
    });
  } catch (error) {
    if (!(error instanceof SallyportError)) {
      // Left unacknowledged, it would come again and again, and many platforms hold later messages back behind it.
      log("error", "a message could not be taken in", { identity: visit.caller.id, error: messageOf(error) });
      return "This message could not be taken in, so nothing was run. The gateway's log says why.";
    }
    feedRefusal(visit.context, visit.caller.id, error);
    return [error.message, error.hint].filter(Boolean).join(" ");
  }
}

function answer(context: Context, deployment: Deployment, arrival: Arrival): void {
  const reply = act({ ...arrival, context, deployment });
  const author = { ...arrival, identity: arrival.caller.id, limits: deployment.config.limits };
  if (reply) postNotice(context, author, chatOf(arrival), reply);
}

function joinAlbum(context: Context, arrival: Arrival, album: { id: string; addressed: boolean }): void {
  const id = `${arrival.caller.id} ${album.id}`;
  const [earlier] = records<Arrival>(context.db, "SELECT record FROM albums WHERE id = ?", id);
  const items = earlier ? [earlier.message, arrival.message] : [arrival.message];
  const message = {
    ...(earlier ?? arrival).message,
    text: items.flatMap(({ text }) => text || []).join("\n"),
    files: items.flatMap(({ files }) => files).slice(0, MAX_ALBUM_FILES),
    album: { id: album.id, addressed: items.some((item) => item.album?.addressed) },
  };
  context.db.run(
    "INSERT OR REPLACE INTO albums VALUES (?, ?, ?)",
    id,
    arrival.caller.id,
    JSON.stringify({ ...arrival, message }),
  );
  context.effects.record("close_album", id, context.now() + ALBUM_QUIET_MS);
}

function closeAlbums(context: Context, deployment: Deployment, column: "id" | "identity", value: string): void {
  for (const album of records<Arrival>(context.db, `DELETE FROM albums WHERE ${column} = ? RETURNING record`, value)) {
    if (album.message.album?.addressed) answer(context, deployment, album);
  }
}

export async function closeAlbum(context: Context, id: string): Promise<void> {
  const deployment = await context.deployment();
  context.transact(() => closeAlbums(context, deployment, "id", id));
}

export function receive(context: Context, deployment: Deployment, arrival: Arrival): void {
  const { key, album } = arrival.message;
  if (findKey(context, key)) return;
  rememberKey(context, key, deployment.config.limits);
  if (album) return joinAlbum(context, arrival, album);
  // What the sender says next must not overtake their album.
  closeAlbums(context, deployment, "identity", arrival.caller.id);
  answer(context, deployment, arrival);
}

/** For what the Worker has to say by itself. */
export function tellOnce(
  context: Context,
  author: Author,
  chat: ChatDestination,
  key: string,
  markdown: string,
): boolean {
  if (findKey(context, key)) return false;
  rememberKey(context, key, author.limits);
  postNotice(context, author, chat, markdown);
  return true;
}
