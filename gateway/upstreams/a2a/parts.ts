/** Makes a reply of an A2A agent's parts. */
import { codeBlock } from "../../text.ts";
import { inlineFile, remoteFile } from "../files.ts";
import { pathBelow } from "../paths.ts";
import type { Connection, Result } from "../upstream.ts";
import type { Agent } from "./rpc.ts";
import type { Part } from "./wire.ts";

export function textOf(parts: Part[] = []): string {
  return parts.map(({ text }) => text ?? "").join("");
}

/** Only a file on the agent's own endpoint is fetched. Any other URL is given to the reader as it is. */
function ownPath({ agent }: Connection<Agent>, address: string): string | undefined {
  const url = URL.parse(address);
  return url?.origin === new URL(agent.endpoint).origin ? pathBelow(agent, url) : undefined;
}

/** The text parts of one artifact are pieces of one text, as a stream leaves them. */
export function replyOf(connection: Connection<Agent>, groups: { name?: string | null; parts: Part[] }[]): Result {
  const texts: string[] = [];
  const files: Result["files"] = [];
  for (const group of groups) {
    texts.push(textOf(group.parts));
    for (const { data, base64, url, type, ...part } of group.parts) {
      const name = part.name || group.name || "file";
      const path = url ? ownPath(connection, url) : undefined;
      if (typeof base64 === "string") files.push(inlineFile(name, type, base64));
      else if (path !== undefined) files.push(remoteFile(connection, name, type, path));
      else if (url) texts.push(`${name}: ${url}`);
      else if (data !== undefined && data !== null) texts.push(codeBlock(JSON.stringify(data, null, 2)));
    }
  }
  return { text: [...new Set(texts)].filter(Boolean).join("\n\n"), files };
}
