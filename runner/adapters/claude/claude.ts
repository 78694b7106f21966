/** `claude-cli`: Claude Code with stream-json both ways, which carries its requests for permission too. */
import type { AgentOfKind } from "#protocol/config/coding-agent.ts";
import { PATHS } from "#protocol/shim.ts";
import type { Adapter, Program, Turn, TurnResult } from "../api.ts";
import { costOfTurn } from "../coding/cost.ts";
import { reported, sessionGone } from "../coding/failure.ts";
import { endedEarly, messages, send } from "../coding/lines.ts";
import { argvOf, mcpFile, waitsWarm } from "../coding/setup.ts";
import { type ClaudeMessage, claudeMessageSchema } from "./messages.ts";
import { CLAUDE_TRAITS, claudeSetup } from "./setup.ts";
import { eventsOf, requestFor } from "./tools.ts";

type Agent = AgentOfKind<"claude-cli">;

const MCP_FILE = ".claude/mcp.json";

/** It carries its total cost over to a resumed session only after a clean exit, and the runner always kills it. */
const spent = new WeakMap<Program, number>();

async function answer(turn: Turn<Agent>, { request_id, request }: ClaudeMessage<"control_request">): Promise<void> {
  const respond = (response: object): void =>
    send(turn, { type: "control_response", response: { request_id, ...response } });
  if (request.subtype !== "can_use_tool") return respond({ subtype: "error", error: "Nobody is at a terminal." });
  const { allowed, reason } = await turn.permit(requestFor(request.tool_name, request.input));
  const response = allowed ? { behavior: "allow", updatedInput: request.input } : { behavior: "deny", message: reason };
  respond({ subtype: "success", response });
}

function finish(turn: Turn<Agent>, result: ClaudeMessage<"result">, contextUsed: number): TurnResult {
  const { session_id: id, total_cost_usd: total, usage, errors } = result;
  if (errors.some((error) => error.startsWith("No conversation found"))) throw sessionGone();
  const models = Object.entries(result.modelUsage);
  // It prices another maker's model as if it were one of Anthropic's.
  const priced = total !== undefined && models.every(([name]) => name.includes("claude"));
  if (usage)
    turn.emit({ type: "usage", ...usage, cost_usd: priced ? costOfTurn(total, spent.get(turn.process) ?? 0) : null });
  spent.set(turn.process, total ?? 0);
  const size = models.reduce((widest, [, model]) => Math.max(widest, model.contextWindow), 0);
  if (size > 0) turn.emit({ type: "status", context: { used: contextUsed, size } });
  if (result.is_error || result.subtype !== "success")
    throw reported(result.result || errors.join(" ") || result.subtype);
  return { text: result.result || undefined, state: id ? { id } : undefined };
}

export const claudeAdapter: Adapter<Agent> = {
  traits: () => ({ ...CLAUDE_TRAITS, manyTurns: true }),

  launch(setup) {
    const { agent, resume, mcpServers } = setup;
    const { env, files } = claudeSetup(setup);
    const flags = [
      ["--print", "--verbose", "--include-partial-messages"],
      ["--input-format", "stream-json", "--output-format", "stream-json"],
      ["--permission-prompt-tool", "stdio", "--permission-mode", "default"],
      [`--mcp-config=${PATHS.home}/${MCP_FILE}`],
      agent.trust_workspace ? [] : ["--setting-sources=user", "--strict-mcp-config"],
      resume?.id ? [`--resume=${resume.id}`] : [],
    ];
    return {
      argv: argvOf(agent, "claude", ...flags.flat()),
      env,
      files: { ...files, [MCP_FILE]: mcpFile(mcpServers) },
      startEarly: waitsWarm(agent),
    };
  },

  async turn(turn) {
    const images = turn.images.map(({ type, base64 }) => ({
      type: "image",
      source: { type: "base64", media_type: type, data: base64 },
    }));
    send(turn, { type: "user", message: { role: "user", content: [...images, { type: "text", text: turn.prompt }] } });
    let contextUsed = 0;
    for await (const message of messages(turn, claudeMessageSchema)) {
      switch (message.type) {
        case "system":
          if (message.subtype === "init")
            turn.emit({ type: "session", id: message.session_id, state: { id: message.session_id } });
          else
            turn.emit({
              type: "status",
              message: `The model call failed (${message.error_status ?? "no answer"}). Retrying.`,
            });
          break;
        case "stream_event": {
          const { text, thinking } = message.parent_tool_use_id ? {} : message.event.delta;
          if (text) turn.emit({ type: "text", text });
          if (thinking) turn.emit({ type: "thinking", text: thinking });
          break;
        }
        case "control_request":
          void answer(turn, message);
          break;
        case "result":
          return finish(turn, message, contextUsed);
        default:
          if (!message.parent_tool_use_id) contextUsed = message.message.usage?.input_tokens || contextUsed;
          for (const block of message.message.content) for (const event of eventsOf(block)) turn.emit(event);
      }
    }
    return endedEarly(turn);
  },
};
