/** Serves an agent the tools that its config gives it. They can be listed at any time, but called only during a turn. */
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { messageOf } from "#protocol/errors.ts";
import { SECRETS_VARIABLE } from "#protocol/secrets.ts";
import { PATHS } from "#protocol/shim.ts";
import { type ToolResult, TOOLS_PORT } from "#protocol/tools.ts";
import type { Adapter, LaunchOptions } from "../adapters/adapter.ts";
import type { ContainerAgent } from "../adapters/registry.ts";
import type { EgressPlan } from "../egress/egress.ts";
import { serveHttp } from "../egress/serve.ts";
import { askTool } from "./ask.ts";
import { delegateTool } from "./delegate.ts";
import { replyTool } from "./reply.ts";
import type { Tool, ToolRun } from "./tool.ts";

const MAX_INPUT_BYTES = 2 * 1024 * 1024;
const MAX_CONNECTIONS = 32;

async function readInput(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    if ((size += chunk.length) <= MAX_INPUT_BYTES) chunks.push(chunk);
  }
  if (size > MAX_INPUT_BYTES) throw new Error(`A tool's arguments may be at most ${MAX_INPUT_BYTES} bytes.`);
  return JSON.parse(Buffer.concat(chunks).toString());
}

export class Toolbox {
  /** The turn under way. */
  run: ToolRun | undefined;
  readonly ports: number[];
  readonly mcpServers: LaunchOptions["mcpServers"];
  readonly #tools: Tool[];
  #connections = 0;

  constructor(
    {
      agent,
      adapter,
      egress,
    }: {
      agent: ContainerAgent;
      adapter: Adapter<ContainerAgent>;
      egress: EgressPlan;
    },
    more: Tool[] = [],
  ) {
    this.#tools = [
      ...(agent.mcp ? [replyTool] : []),
      ...(agent.mcp || adapter.traits?.(agent).needsAskTool ? [askTool] : []),
      ...(agent.delegate ? [delegateTool] : []),
      ...more,
    ];
    // Some agents give a server none of their own environment.
    const env = { [SECRETS_VARIABLE]: egress.env[SECRETS_VARIABLE] ?? "[]" };
    const server = { command: `${PATHS.shim}/bin/sallyport-mcp`, args: [], env };
    this.ports = this.#tools.length > 0 ? [TOOLS_PORT] : [];
    this.mcpServers = this.#tools.length > 0 ? { sallyport: server } : undefined;
  }

  accept(connection: Duplex): void {
    if (connection.destroyed) return;
    connection.once("close", () => this.#connections--);
    if (++this.#connections > MAX_CONNECTIONS) return void connection.destroy();
    serveHttp(connection, async ({ request, response, signal }) => {
      const listing = this.#tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
      response.end(JSON.stringify(request.method === "GET" ? listing : await this.#call(request, signal)));
    });
  }

  async #call(request: IncomingMessage, signal: AbortSignal): Promise<ToolResult> {
    const { run } = this;
    try {
      const input = await readInput(request);
      const tool = this.#tools.find(({ name }) => request.url === `/${name}`);
      if (!tool) throw new Error("This agent has no such tool.");
      if (!run || run !== this.run) throw new Error("Tools work only during a turn.");
      return { text: await tool.call(input, run, signal), isError: false };
    } catch (error) {
      return { text: messageOf(error), isError: true };
    }
  }
}
