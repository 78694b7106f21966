/** Lists that come a page at a time, newest first. */
import type { Command } from "commander";
import { note } from "../terminal/output.ts";
import { wholeNumber } from "./define.ts";

export interface PageOptions {
  limit: number;
  cursor?: string;
}

export function paged(command: Command): Command {
  return command
    .option("--limit <n>", "how many", wholeNumber(1, 100), 20)
    .option("--cursor <cursor>", "go on where the last page ended");
}

export function noteNextPage(page: { next_cursor: string | null }): void {
  if (page.next_cursor) note(`For older ones, add --cursor ${page.next_cursor}`);
}
