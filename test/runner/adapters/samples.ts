/** One turn's output in each format that an adapter reads: some thought, a tool, its permission, usage and "Done.". */
const command = { command: "make" };
const text = { type: "text", text: "Done." };
const blocks = [{ type: "text", text: "made" }];

const update = (fields: object) => ({
  jsonrpc: "2.0",
  method: "session/update",
  params: { sessionId: "s", update: fields },
});
const acpTurn = [
  update({ sessionUpdate: "agent_thought_chunk", content: text }),
  update({ sessionUpdate: "plan", entries: [{ content: "make", status: "pending" }] }),
  update({ sessionUpdate: "tool_call", toolCallId: "t", kind: "execute", title: "make", rawInput: command }),
  {
    jsonrpc: "2.0",
    id: "p",
    method: "session/request_permission",
    params: {
      sessionId: "s",
      toolCall: { toolCallId: "t", rawInput: command },
      options: [{ optionId: "no", name: "No", kind: "reject_once" }],
    },
  },
  update({
    sessionUpdate: "tool_call_update",
    toolCallId: "t",
    status: "completed",
    content: [{ type: "diff", path: "a", oldText: "a", newText: "b" }],
    rawOutput: { code: 0 },
  }),
  update({ sessionUpdate: "agent_message_chunk", content: text }),
  update({ sessionUpdate: "usage_update", used: 1, size: 9, cost: { amount: 0.1, currency: "USD" } }),
  { jsonrpc: "2.0", id: 2, result: { stopReason: "end_turn", usage: { inputTokens: 1, outputTokens: 2 } } },
];

const codex = (method: string, params: object) => ({ method, params: { threadId: "s", ...params } });
const tokens = { totalTokens: 3, inputTokens: 1, outputTokens: 2 };
const mcpCall = { type: "mcpToolCall", id: "m", status: "inProgress", server: "x", tool: "y", arguments: command };
const changes = [{ path: "a", diff: "+b", kind: { type: "update" } }];

export const SAMPLE_OUTPUT: Record<string, object[]> = {
  acp: [
    { jsonrpc: "2.0", id: 0, result: { protocolVersion: 1, agentCapabilities: { loadSession: true } } },
    { jsonrpc: "2.0", id: 1, result: { sessionId: "s" } },
    ...acpTurn,
  ],
  acpx: [{ method: "session/prompt", params: { sessionId: "s" } }, ...acpTurn],
  "claude-cli": [
    { type: "system", subtype: "init", session_id: "s" },
    { type: "stream_event", event: { delta: { thinking: "Hm." } } },
    { type: "assistant", message: { content: [{ type: "tool_use", id: "t", name: "Bash", input: command }] } },
    { type: "control_request", request_id: "p", request: { subtype: "can_use_tool", tool_name: "X", input: command } },
    { type: "user", message: { content: [{ type: "tool_result", tool_use_id: "t", content: blocks }] } },
    {
      type: "result",
      session_id: "s",
      result: "Done.",
      usage: { input_tokens: 1, output_tokens: 2 },
      total_cost_usd: 0.1,
      modelUsage: { claude: { contextWindow: 9 } },
    },
  ],
  "codex-cli": [
    { id: "initialize", result: {} },
    { id: "fs/readFile", result: { dataBase64: "aGk=" } },
    { id: "thread/start", result: { thread: { id: "s" } } },
    { id: "turn/start", result: { turn: { id: "u" } } },
    codex("turn/plan/updated", { plan: [{ step: "make", status: "inProgress" }] }),
    codex("item/started", { item: { type: "fileChange", id: "f", status: "inProgress", changes } }),
    { id: 1, method: "item/fileChange/requestApproval", params: { itemId: "f" } },
    codex("item/started", { item: mcpCall }),
    {
      id: 2,
      method: "mcpServer/elicitation/request",
      params: { serverName: "x", _meta: { codex_approval_kind: "mcp_tool_call" } },
    },
    { id: 3, method: "item/commandExecution/requestApproval", params: command },
    codex("item/agentMessage/delta", { delta: "Done." }),
    codex("thread/tokenUsage/updated", { turnId: "u", tokenUsage: { last: tokens, total: tokens } }),
    codex("turn/completed", { turn: { status: "completed" } }),
  ],
  "pi-cli": [
    { type: "response", data: { sessionId: "s", model: { contextWindow: 9 } } },
    { type: "tool_execution_start", toolCallId: "t", toolName: "bash", args: command },
    { type: "extension_ui_request", id: "p", method: "confirm", title: "edit", message: '{"path":"a"}' },
    { type: "tool_execution_end", toolCallId: "t", isError: false, result: { content: blocks } },
    { type: "message_update", assistantMessageEvent: { type: "text_delta", delta: "Done." } },
    {
      type: "message_end",
      message: { role: "assistant", stopReason: "stop", usage: { input: 1, output: 2, cost: { total: 0.1 } } },
    },
    { type: "agent_settled" },
  ],
  "cursor-cli": [
    { type: "system", session_id: "s" },
    { type: "thinking", text: "Hm." },
    {
      type: "tool_call",
      subtype: "completed",
      call_id: "t",
      tool_call: { shellToolCall: { args: command, result: { success: {} } } },
    },
    { type: "assistant", message: { content: [text] }, timestamp_ms: 1 },
    { type: "result", is_error: false, result: "Done.", session_id: "s", usage: { inputTokens: 1, outputTokens: 2 } },
  ],
  "dirac-cli": [
    { type: "task_started", taskId: "s" },
    { type: "say", say: "reasoning", text: "Hm." },
    { content: { card: { id: "t", header: "make", status: "success", rawInput: command } } },
    { id: "r", content: { status: { tokensIn: 1, tokensOut: 2, cost: 0.1 } } },
    { content: { content: "Done.", isCompletion: true } },
  ],
};
