/** Commands that choose who answers. */
import { allowedAgent, isCalled } from "#protocol/policy/routing.ts";
import { checkModel } from "#protocol/policy/models.ts";
import { inlineCode } from "../../text.ts";
import { routeOf, seatOf, startTurn } from "../inbox/chat-turn.ts";
import { choose, chosen, type ChoiceName } from "../sessions/choices.ts";
import { misuse, type Command } from "./command.ts";
import { resumeSession } from "./sessions.ts";

export const agents: Command = {
  usage: "!agents",
  summary: "List the agents that you may use",
  run(visit) {
    const current = seatOf(visit).agent.id;
    const lines = routeOf(visit).agents.map(({ id, aliases, description }) => {
      const names = [id, ...aliases].map(inlineCode).join(", ");
      return `- ${names}${id === current ? " (current)" : ""}${description ? `: ${description}` : ""}`;
    });
    return lines.join("\n");
  },
};

export const switchAgent: Command = {
  usage: "!switch AGENT [SESSION]",
  summary: "Send your next messages to another agent",
  run(visit, [name, sessionName, extra]) {
    if (name === undefined || extra !== undefined) throw misuse(this);
    const agent = allowedAgent(visit.deployment.config, routeOf(visit), name);
    choose(visit.context, ["agent", visit.caller.id], agent.id);
    const session =
      sessionName === undefined
        ? ""
        : `, session ${inlineCode(resumeSession(visit, seatOf(visit, agent), sessionName))}`;
    return `Switched to ${inlineCode(agent.id)}${session}.`;
  },
};

export const defaultAgent: Command = {
  usage: "!default",
  summary: "Go back to your default agent",
  run(visit) {
    choose(visit.context, ["agent", visit.caller.id], undefined);
    return `Switched to your default agent, ${inlineCode(routeOf(visit).defaultAgent.id)}.`;
  },
};

export const btw: Command = {
  usage: "!btw [AGENT] PROMPT",
  summary: "Ask one thing on the side, with no switch and no session",
  run(visit, [first = ""], rest) {
    const { config } = visit.deployment;
    const named = config.agents.some((agent) => isCalled(agent, first));
    const prompt = named ? rest.slice(first.length).trimStart() : rest;
    if (!prompt && visit.message.files.length === 0) throw misuse(this);
    startTurn(visit, prompt, { agent: named ? allowedAgent(config, routeOf(visit), first).id : undefined });
    return undefined;
  },
};

export const model: Command = {
  usage: "!model [NAME|default]",
  summary: "Show or choose the agent's model",
  run(visit, [name, extra]) {
    if (extra !== undefined) throw misuse(this);
    const { agent, identity } = seatOf(visit);
    const choice: ChoiceName = ["model", identity, agent.id];
    if (name !== undefined) {
      const override = name.toLowerCase() === "default" ? undefined : name;
      checkModel(agent, override);
      choose(visit.context, choice, override);
    }
    const current = chosen(visit.context, choice) ?? agent.model;
    return `${inlineCode(agent.id)} uses ${current === undefined ? "its own default model" : inlineCode(current)}.`;
  },
};
