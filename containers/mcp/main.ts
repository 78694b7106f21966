/** `sallyport-mcp`: the runner's tools as an MCP server on stdio. The agent starts it, so the shim carries none of it. */
import { createInterface } from "node:readline";
import type { ToolResult } from "#protocol/tools.ts";
import { VERSION } from "#protocol/version.ts";
import { callTool, listTools } from "./runner-tools.ts";
import { SECRET_TOOLS } from "./secret-tools.ts";

/** Newest first. All that is used here is the same in each. */
const PROTOCOL_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

const PARSE_ERROR = -32_700;
const METHOD_NOT_FOUND = -32_601;
const INTERNAL_ERROR = -32_603;

type Id = string | number | null;

interface Params {
  protocolVersion?: string;
  name?: string;
  arguments?: object;
  requestId?: Id;
}

async function call(name: string, input: object, signal: AbortSignal): Promise<ToolResult> {
  const local = SECRET_TOOLS.find((tool) => tool.name === name);
  try {
    return local ? { text: local.call(input), isError: false } : await callTool(name, input, signal);
  } catch (error) {
    signal.throwIfAborted();
    return { text: (error as Error).message, isError: true };
  }
}

const METHODS = new Map<string, (params: Params, signal: AbortSignal) => object | Promise<object>>([
  [
    "initialize",
    ({ protocolVersion }) => ({
      protocolVersion: PROTOCOL_VERSIONS.find((known) => known === protocolVersion) ?? PROTOCOL_VERSIONS[0],
      capabilities: { tools: {} },
      serverInfo: { name: "sallyport", version: VERSION },
    }),
  ],
  ["ping", () => ({})],
  ["tools/list", async () => ({ tools: [...(await listTools()), ...SECRET_TOOLS] })],
  [
    "tools/call",
    async ({ name = "", arguments: input = {} }, signal) => {
      const { text, isError } = await call(name, input, signal);
      return { content: [{ type: "text", text }], isError };
    },
  ],
]);

const underWay = new Map<Id | undefined, AbortController>();

function answer(id: Id, body: { result: object } | { error: { code: number; message: string } }): void {
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...body })}\n`);
}

async function receive(line: string): Promise<void> {
  const { id, method, params } = JSON.parse(line) as { id?: Id; method?: string; params?: Params };
  if (method === "notifications/cancelled") underWay.get(params?.requestId)?.abort();
  if (id === undefined || method === undefined) return;
  const handle = METHODS.get(method);
  if (!handle) return answer(id, { error: { code: METHOD_NOT_FOUND, message: `There is no method ${method}.` } });
  const waiting = new AbortController();
  underWay.set(id, waiting);
  try {
    answer(id, { result: await handle(params ?? {}, waiting.signal) });
  } catch (error) {
    if (!waiting.signal.aborted) answer(id, { error: { code: INTERNAL_ERROR, message: (error as Error).message } });
  } finally {
    underWay.delete(id);
  }
}

createInterface({ input: process.stdin }).on("line", (line) => {
  if (!line.trim()) return;
  receive(line).catch(() => answer(null, { error: { code: PARSE_ERROR, message: "That is not a JSON-RPC message." } }));
});
