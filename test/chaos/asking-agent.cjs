// A storm's agent that speaks the Agent Client Protocol, and asks for permission before each answer.
const { appendFileSync, readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

const sessionId = "only";
const modes = { currentModeId: "default", availableModes: [{ id: "default", name: "Default" }] };
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
let onAnswer;

async function tellWitness(task, body) {
  const response = await fetch(`${process.env.WITNESS}/${task}`, { method: "POST", body });
  if (!response.ok) throw new Error(`The witness answered ${response.status}.`);
}

async function replyTo(task) {
  if (task.startsWith("recall")) {
    await tellWitness(task, readFileSync("turns", { flag: "a+" }));
    return "recalled";
  }
  appendFileSync("turns", `${task}\n`);
  await tellWitness(task);
  const toolCall = { toolCallId: task, title: "Work", kind: "execute", rawInput: { command: `work ${task}` } };
  const options = ["allow_once", "reject_once"].map((kind) => ({ kind, optionId: kind, name: kind }));
  send({ id: task, method: "session/request_permission", params: { sessionId, toolCall, options } });
  const { outcome } = await new Promise((resolve) => (onAnswer = resolve));
  if (outcome.optionId !== "allow_once") throw new Error("It was not allowed.");
  return `answer ${task}`;
}

const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, agentCapabilities: { loadSession: true } }),
  "session/new": () => ({ sessionId, modes }),
  "session/load": () => ({ modes }),
  "session/set_mode": () => ({}),
  async "session/prompt"({ prompt }) {
    const text = await replyTo(/(recall|chat)-\w+/.exec(prompt.at(-1).text)[0]);
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
    send({ method: "session/update", params: { sessionId, update } });
    return { stopReason: "end_turn" };
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) onAnswer(result);
  else if (id !== undefined) send({ id, result: await methods[method](params) });
});
