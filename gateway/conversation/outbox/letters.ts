/** Messages on their way out. Those to one chat share a lane, and leave in order. */
import type { DeliveryState } from "#protocol/delivery.ts";
import type { SavedSession } from "#protocol/job.ts";
import type { StoredFile } from "../../artifacts/keys.ts";
import type { Reply } from "../../channels/channel.ts";
import type { Destination } from "../../policy/destinations.ts";
import type { Context } from "../context.ts";
import type { Turn } from "../runs/record.ts";

/** A run, or a command that has none. */
export interface Author extends Pick<Turn, "conversation" | "identity" | "origin" | "limits"> {
  id?: string;
}

export interface Letter {
  /** Also the root of its parts' idempotency keys. */
  id: string;
  author: Author;
  to: Destination;
  role: "answer" | "notice" | "progress";
  /** An answer's place in its run's `deliveries`. */
  slot?: number;
  files: StoredFile[];
  /** A session's patch, which becomes a file of the letter's own as it is rendered. Its blob stays while the letter waits. */
  patch?: NonNullable<SavedSession["patch"]> & { session: string };
  buttons?: Reply["buttons"];
  giveUpAt: number;
  /** Rendered once, so that a new release cannot split the rest differently. Those already dealt with are removed. */
  parts?: unknown[];
  /** How many parts are dealt with. */
  done: number;
  /** Committed before a part leaves. Found set on a later try, it means that the outcome is unknown. */
  sending: boolean;
  tries: number;
  notBefore: number;
  /** The worst end that any part has come to. */
  state: Exclude<DeliveryState, "pending">;
}

export interface Queued {
  row: number;
  letter: Letter;
  markdown: string;
}

export function laneOf({ to, id }: Pick<Letter, "to" | "id">): string {
  return "url" in to ? id : JSON.stringify([to.channel, to.chat, to.thread]);
}

export function enqueueLetter({ db, effects }: Context, letter: Letter, markdown: string): void {
  const lane = laneOf(letter);
  db.run("INSERT INTO outbox (lane, record, markdown) VALUES (?, ?, ?)", lane, JSON.stringify(letter), markdown);
  effects.record("deliver", lane);
}

export function headOfLane({ db }: Context, lane: string): Queued | undefined {
  const head = db.first<{ id: number; record: string; markdown: string }>(
    "SELECT id, record, markdown FROM outbox WHERE lane = ? ORDER BY id LIMIT 1",
    lane,
  );
  return head && { row: head.id, letter: JSON.parse(head.record) as Letter, markdown: head.markdown };
}

export function laneLength({ db }: Context, lane: string): number {
  return db.first<{ count: number }>("SELECT count(*) AS count FROM outbox WHERE lane = ?", lane)?.count ?? 0;
}

/** The ids of the session blobs that letters still need. */
export function patchesOnTheirWay({ db }: Context): string[] {
  const query = "SELECT record ->> '$.patch.blob' AS id FROM outbox WHERE record ->> '$.patch.blob' IS NOT NULL";
  return db.all<{ id: string }>(query).map(({ id }) => id);
}

export function saveLetter({ db }: Context, row: number, letter: Letter): void {
  db.run("UPDATE outbox SET record = ? WHERE id = ?", JSON.stringify(letter), row);
}

export function deleteLetter({ db }: Context, row: number): void {
  db.run("DELETE FROM outbox WHERE id = ?", row);
}
