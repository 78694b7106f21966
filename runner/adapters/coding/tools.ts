/** Puts tools' inputs and edits into words that a person can judge. */
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { z } from "zod";
import type { ToolRequest } from "../api.ts";

/** Comparing takes time in the runner's only thread, and a longer diff would be clipped anyway. */
const MAX_CHANGED_LINES = 1000;
const MAX_COMPARED_CHARS = 1024 * 1024;

const commandSchema = z.object({ command: z.string() });

export function asText(value: unknown): string | undefined {
  return typeof value === "string" ? value : (JSON.stringify(value ?? undefined) as string | undefined);
}

export function commandIn(input: unknown): string | undefined {
  return commandSchema.safeParse(input).data?.command;
}

export function toolRequest(tool: string, kind: ToolRequest["kind"], input: unknown): ToolRequest {
  const command = kind === "execute" ? commandIn(input) : undefined;
  return { tool, kind, subject: command ?? `${tool} ${asText(input) ?? ""}`.trim() };
}

export function unifiedDiff(path: string, before: string, after: string): string | undefined {
  if (before.length + after.length > MAX_COMPARED_CHARS) return undefined;
  const options = { context: 3, maxEditLength: MAX_CHANGED_LINES, headerOptions: FILE_HEADERS_ONLY };
  return createTwoFilesPatch(path, path, before, after, undefined, undefined, options);
}

/** The words in a tool's result, which is a string or a list of blocks. */
export const blockTextSchema = z.union([
  z.string(),
  z
    .array(z.object({ text: z.string().optional() }))
    .transform((blocks) => blocks.flatMap(({ text }) => text ?? []).join("\n")),
]);
