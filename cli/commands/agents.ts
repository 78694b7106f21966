import type { Command } from "commander";
import type { AgentList } from "#protocol/diagnostics.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Registered, Registration, RemoteAgent, RemoteAgentList } from "#protocol/remote-agents.ts";
import { connect } from "../project/connection.ts";
import { openProject } from "../project/project.ts";
import { answer, note, print, printTable } from "../terminal/output.ts";
import { repeated, subcommand, type CommonOptions } from "./define.ts";

interface RegisterOptions extends CommonOptions {
  keyEnv?: string;
  description?: string;
  skill?: string[];
  requireApproval?: boolean;
  approver?: string[];
}

async function list(options: CommonOptions & { capability?: string; skill?: string }): Promise<void> {
  const query = { capability: options.capability, skill: options.skill };
  const found = await connect(options).request<AgentList>("GET", "/api/agents", { query });
  const rows = found.agents.map((each) => [
    each.id,
    each.kind,
    each.state,
    [...each.capabilities, ...(each.skills ?? [])].join(", "),
  ]);
  answer(options, found, () =>
    printTable(["id", "kind", "state", "capabilities and skills"], rows, "None of your agents fits."),
  );
}

async function register(id: string, endpoint: string, options: RegisterOptions): Promise<void> {
  const { keyEnv, description, skill: skills, requireApproval: require_approval, approver: approvers } = options;
  const api_key = keyEnv && openProject(options).env[keyEnv];
  if (keyEnv && !api_key) throw new SallyportError("invalid_request", "The variable that --key-env names is not set.");
  const json: Registration = { id, endpoint, api_key, description, skills, require_approval, approvers };
  const agent = await connect(options).request<Registered>("POST", "/api/remote-agents", { json });
  answer(options, agent, () => {
    print(`Registered ${agent.id}. Routing rules with allowed_agents = ["*"] reach it within 5 seconds.`);
    if (agent.state !== "ready") note(`warning: ${agent.detail} ${agent.fix ?? ""}`);
  });
}

async function registered(options: CommonOptions): Promise<void> {
  const found = await connect(options).request<RemoteAgentList>("GET", "/api/remote-agents");
  const rows = found.agents.map((each) => [
    each.id,
    each.endpoint,
    each.require_approval ? "required" : "no",
    each.registered_by,
  ]);
  answer(options, found, () => printTable(["id", "endpoint", "approval", "by"], rows, "No agent has been registered."));
}

async function remove(id: string, options: CommonOptions): Promise<void> {
  const agent = await connect(options).request<RemoteAgent>("DELETE", `/api/remote-agents/${encodeURIComponent(id)}`);
  answer(options, agent, () => print(`Removed ${agent.id}.`));
}

export function addAgents(program: Command): void {
  const agents = program.command("agents").description("Find agents, and register remote A2A agents");
  subcommand(agents, "list", "List the agents that you may use", [
    "agents list --capability sessions",
    "agents list --skill translate",
  ])
    .option("--capability <name>", "only those with this capability")
    .option("--skill <name>", "only A2A agents with this skill or tag")
    .action(list);
  subcommand(agents, "register <id> <endpoint>", "Register a remote A2A agent, or replace its registration", [
    "agents register translator https://translator.example.com --key-env TRANSLATOR_KEY --require-approval",
  ])
    .option("--key-env <name>", "the variable that holds its bearer token")
    .option("--description <text>", "instead of the one on its card")
    .option("--skill <name>", "instead of those on its card; may be repeated", repeated)
    .option("--require-approval", "send it nothing until an operator or approver agrees")
    .option("--approver <name>", "an identity, a group or `requester`; may be repeated", repeated)
    .action(register);
  subcommand(agents, "registered", "List the registered agents", ["agents registered"]).action(registered);
  subcommand(agents, "remove <id>", "Remove a registered agent", ["agents remove translator"]).action(remove);
}
