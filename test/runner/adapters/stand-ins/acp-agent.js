#!/usr/bin/env node
// An ACP agent that can only load sessions, replays their history, and forgets its mode whenever it opens one.
import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const HISTORY = `${process.env.HOME}/.stand-in/history`;
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (fields) => send({ method: "session/update", params: { sessionId: "s", update: fields } });
const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
const configOptions = [
  { id: "brain", name: "Model", category: "model", type: "select", currentValue: "usual", options: [] },
];
const settings = { mode: "auto", model: "usual" };

const handlers = {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: { loadSession: true, promptCapabilities: { image: true }, sessionCapabilities: { list: {} } },
  }),
  "session/new"() {
    if (process.argv.includes("--signed-out")) throw { code: -32000, message: "Authentication required" };
    return { sessionId: "s", configOptions };
  },
  "session/load"() {
    if (existsSync("/inputs/load-error")) throw JSON.parse(readFileSync("/inputs/load-error", "utf8"));
    if (!existsSync(HISTORY)) throw { code: -32002, message: "Resource not found" };
    say(readFileSync(HISTORY, "utf8"));
    return { configOptions };
  },
  "session/list": () => ({ sessions: existsSync(HISTORY) ? [{ sessionId: "s", cwd: "/workspace" }] : [] }),
  "session/set_mode": ({ modeId }) => ((settings.mode = modeId), {}),
  "session/set_config_option": ({ value }) => ((settings.model = value), { configOptions }),
  "session/prompt"({ prompt }) {
    const {
      updates = [],
      stopReason = "end_turn",
      crash,
      error,
      bloat = 0,
    } = JSON.parse(prompt[0].text.split("\n")[0]);
    for (const { mimeType } of prompt.slice(1)) say(`${mimeType} `);
    mkdirSync(`${process.env.HOME}/.stand-in`, { recursive: true });
    appendFileSync(HISTORY, "An old reply. ".repeat(1 + bloat));
    updates.forEach(update);
    if (error) throw error;
    if (crash) {
      console.error(crash);
      process.exit(3);
    }
    say(`${settings.mode} ${settings.model}`);
    return { stopReason };
  },
};

console.log("A banner that is not JSON");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  try {
    if (method) send({ id, result: handlers[method](params) });
  } catch (error) {
    send({ id, error });
  }
}
