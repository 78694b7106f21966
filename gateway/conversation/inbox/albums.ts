/** Gathers what a platform delivers as several messages, and its sender meant as one: an album, or a long paste. */
import type { InboundMessage } from "../../channels/channel.ts";
import { records, type Database } from "../../durable/database.ts";
import { byteLength } from "../../text.ts";
import type { ConversationStore } from "../schema.ts";
import type { ChatMessage } from "./chat-turn.ts";
import { boundQuotes } from "./quotes.ts";

/** Nothing marks an album's last item, so it is closed when no more has come for this long. */
const ALBUM_QUIET_MS = 1000;
/** A client sends each piece of a paste only once the one before has arrived. */
const PASTE_QUIET_MS = 2000;
const MAX_ALBUM_FILES = 100;

/** A paste is kept as an album. A sender has at most one open. */
export const PASTE = { id: "paste", addressed: true };

export function albumId(identity: string, album: { id: string }): string {
  return `${identity} ${album.id}`;
}

export function hasOpenAlbum(db: Database, identity: string): boolean {
  return db.cached("albums", "SELECT 1 FROM albums WHERE identity = ? LIMIT 1", identity) !== undefined;
}

export function isPasting(db: Database, identity: string): boolean {
  return db.first("SELECT 1 FROM albums WHERE id = ?", albumId(identity, PASTE)) !== undefined;
}

export function joinAlbum(
  store: ConversationStore,
  incoming: ChatMessage,
  album: NonNullable<InboundMessage["album"]>,
  maxBytes: number,
): void {
  const id = albumId(incoming.caller.id, album);
  const [earlier] = records<ChatMessage>(store.db, "SELECT record FROM albums WHERE id = ?", id);
  const items = earlier ? [earlier.message, incoming.message] : [incoming.message];
  // Text that is over the limit will be refused whole, so it need not grow.
  const isTooLong = earlier && byteLength(earlier.message.text) > maxBytes;
  // Each item of an album that is a reply names the same message.
  const repeats = earlier?.message.quotes?.some(({ kind }) => kind === "reply");
  const added = incoming.message.quotes?.filter(({ kind }) => !(repeats && kind === "reply"));
  const message: InboundMessage = {
    ...(earlier ?? incoming).message,
    text: isTooLong ? earlier.message.text : items.flatMap(({ text }) => text || []).join("\n"),
    files: items.flatMap(({ files }) => files).slice(0, MAX_ALBUM_FILES),
    quotes: boundQuotes([...(earlier?.message.quotes ?? []), ...(added ?? [])]),
    album: { id: album.id, addressed: album.addressed || Boolean(earlier?.message.album?.addressed) },
  };
  store.db.run(
    "INSERT OR REPLACE INTO albums VALUES (?, ?, ?)",
    id,
    incoming.caller.id,
    JSON.stringify({ ...incoming, message }),
  );
  store.effects.record("close_album", id, store.now() + (album === PASTE ? PASTE_QUIET_MS : ALBUM_QUIET_MS));
}

/** Removes albums, and gives as one message each that was addressed to the bot. */
export function takeAlbums(db: Database, column: "id" | "identity", value: string): ChatMessage[] {
  const albums = records<ChatMessage>(db, `DELETE FROM albums WHERE ${column} = ? RETURNING record`, value);
  return albums.filter(({ message }) => message.album?.addressed);
}
