/** Calls the tools that the runner serves. */
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { json } from "node:stream/consumers";
import { type ToolListing, type ToolResult, TOOLS_PORT } from "#protocol/tools.ts";

async function ask(method: string, path: string, body?: string, signal?: AbortSignal): Promise<unknown> {
  // An agent of its own, since the default one would go through the proxy and give up on a long call.
  const asking = request({ host: "127.0.0.1", port: TOOLS_PORT, method, path, signal, agent: new Agent() }).end(body);
  const [response] = (await once(asking, "response").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ECONNREFUSED"
      ? new Error("This agent's config gives it no tools: see `mcp` and `delegate`.")
      : error;
  })) as [IncomingMessage];
  return json(response);
}

export function listTools(): Promise<ToolListing[]> {
  return ask("GET", "/") as Promise<ToolListing[]>;
}

export function callTool(name: string, input: unknown, signal?: AbortSignal): Promise<ToolResult> {
  return ask("POST", `/${encodeURIComponent(name)}`, JSON.stringify(input), signal) as Promise<ToolResult>;
}
