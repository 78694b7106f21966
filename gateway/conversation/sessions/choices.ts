/** What people have chosen with commands. */
import type { Context } from "../context.ts";

/** The first word says what is chosen, and the rest for whom. */
export type ChoiceName =
  | ["agent", identity: string]
  | ["model", identity: string, agent: string]
  | ["session", owner: string, agent: string]
  | ["context_floor"];

export function chosen({ db }: Context, name: ChoiceName): string | undefined {
  return db.first<{ value: string }>("SELECT value FROM choices WHERE name = ?", name.join(" "))?.value;
}

export function choose({ db }: Context, name: ChoiceName, value: string | undefined): void {
  if (value === undefined) db.run("DELETE FROM choices WHERE name = ?", name.join(" "));
  else db.run("INSERT OR REPLACE INTO choices VALUES (?, ?)", name.join(" "), value);
}
