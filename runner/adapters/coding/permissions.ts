/** What becomes of a program's request to use a tool. */
import type { CodingAgent } from "#protocol/config/coding-agent.ts";
import { matchesPattern } from "#protocol/patterns.ts";
import type { ToolRequest } from "../api.ts";

export type Policy = Pick<CodingAgent, "permissions"> & { allowed_tools: readonly string[] };

/** With any of these, one command can hold another or write a file. */
const SHELL_SYNTAX = /[;&|<>`$()\n\r]/;

/** None of these has an option that writes or runs anything. Sed and ripgrep have, so only plain uses count. */
const READING_COMMAND =
  /^((cat|grep|head|ls|nl|pwd|tail|wc)( |$)|sed -n ('\d+(,\d+)?p'|\d+(,\d+)?p)( [\w./][\w./-]*)*$|rg( (-[inlFwSC\d]+|--files|--hidden|[\w./][\w./-]*|'[\w./][^']*'))+$)/;

function onlyReads({ kind, subject }: ToolRequest): boolean {
  if (kind !== "execute") return kind === "read";
  return (
    subject.length < 4096 &&
    subject.split(" | ").every((part) => !SHELL_SYNTAX.test(part) && READING_COMMAND.test(part))
  );
}

function matchesRule(rule: string, { tool, kind, subject }: ToolRequest): boolean {
  const [, name = "", command] = /^([^(]+)(?:\((.+)\))?$/.exec(rule) ?? [];
  if (![tool, kind].some((each) => matchesPattern(name.toLowerCase(), each.toLowerCase()))) return false;
  if (command === undefined) return true;
  return (
    kind === "execute" && (subject === command || (!SHELL_SYNTAX.test(subject) && matchesPattern(command, subject)))
  );
}

export function decide({ permissions, allowed_tools }: Policy, request: ToolRequest): "allow" | "ask" | "refuse" {
  if (permissions === "all" || allowed_tools.some((rule) => matchesRule(rule, request))) return "allow";
  if (permissions !== "deny" && onlyReads(request)) return "allow";
  return permissions === "ask" ? "ask" : "refuse";
}
