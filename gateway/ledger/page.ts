import type { Database, SqlValue } from "../durable/database.ts";

export interface PageRequest {
  limit: number;
  cursor?: string;
}

export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

/** A condition with one parameter. One whose value is undefined is left out. */
export type Filter = [condition: string, value: SqlValue | undefined];

/** Reads a table that has `place` and `record`, newest first. */
export function pageOf<Item>(
  db: Database,
  table: string,
  filters: Filter[],
  { limit, cursor }: PageRequest,
): Page<Item> {
  const given = [...filters, ["place < ?", cursor] satisfies Filter].filter(([, value]) => value !== undefined);
  const rows = db.all<{ place: string; record: string }>(
    `SELECT place, record FROM ${table} WHERE ${["1", ...given.map(([condition]) => condition)].join(" AND ")}
     ORDER BY place DESC LIMIT ?`,
    ...given.map(([, value]) => value ?? null),
    limit + 1,
  );
  return {
    items: rows.slice(0, limit).map((row) => JSON.parse(row.record) as Item),
    nextCursor: rows.length > limit ? (rows[limit - 1]?.place ?? null) : null,
  };
}
