/** All that the CLI prints passes through here, so that no agent's text can steer the terminal. */
import { stripVTControlCharacters } from "node:util";

const CONTROLS = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

export function plain(text: string): string {
  return stripVTControlCharacters(text).replaceAll(CONTROLS, "");
}

/** For names and titles, which must not be able to forge a line of their own. */
export function oneLine(text: string): string {
  return plain(text).replaceAll(/[\n\t]+/g, " ");
}

/** The command's answer, on stdout. */
export function print(text: string): void {
  process.stdout.write(`${plain(text)}\n`);
}

/** Progress and errors, on stderr. */
export function note(text: string): void {
  process.stderr.write(`${plain(text)}\n`);
}

/** Loses nothing: the controls that JSON would leave bare are escaped. */
export function printJson(value: unknown, indent = 2): void {
  const escape = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  process.stdout.write(`${JSON.stringify(value, null, indent).replaceAll(CONTROLS, escape)}\n`);
}

/** Prints `value` for a program, or lets `forPeople` print. */
export function answer(options: { json?: boolean }, value: unknown, forPeople: () => void): void {
  if (options.json) printJson(value);
  else forPeople();
}

export type Cell = string | number | null | undefined;

export function columns(rows: Cell[][], indent = ""): string {
  const cells = rows.map((row) => row.map((cell) => oneLine(String(cell ?? "-"))));
  const widths = (cells[0] ?? []).map((_, at) => Math.max(...cells.map((row) => row[at]?.length ?? 0)));
  const line = (row: string[]): string => row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join("  ");
  return cells.map((row) => indent + line(row).trimEnd()).join("\n");
}

export function printTable(heads: string[], rows: Cell[][], ifEmpty: string): void {
  if (rows.length === 0) note(ifEmpty);
  else print(columns([heads.map((head) => head.toUpperCase()), ...rows]));
}

export function byteSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}
