import type { Agent } from "#protocol/config/agent.ts";
import { acpAdapter } from "./acp/acp.ts";
import { gemini } from "./acp/gemini.ts";
import { hermes } from "./acp/hermes.ts";
import { kimi } from "./acp/kimi.ts";
import { opencode } from "./acp/opencode.ts";
import { anyAcpAgent } from "./acp/presets.ts";
import { acpxAdapter } from "./acpx/acpx.ts";
import type { Adapter } from "./adapter.ts";
import { claudeAdapter } from "./claude/claude.ts";
import { codexAdapter } from "./codex/codex.ts";
import { host } from "./coding/host.ts";
import { commandAdapter } from "./command/command.ts";
import { cursorAdapter } from "./cursor/cursor.ts";
import { diracAdapter } from "./dirac/dirac.ts";
import { orchestratorAdapter } from "./orchestrator/orchestrator.ts";
import { piAdapter } from "./pi/pi.ts";
import { pluginAdapter } from "./plugins/plugins.ts";

/** The agents that a runner runs in a container. */
export type ContainerAgent = Extract<Agent, { warm: number }>;

const ADAPTERS: { [Kind in Exclude<ContainerAgent["kind"], "plugin">]: Adapter<ContainerAgent & { kind: Kind }> } = {
  cli: commandAdapter({ artifacts: false }),
  "artifact-cli": commandAdapter({ artifacts: true }),
  "claude-cli": host(claudeAdapter),
  "codex-cli": host(codexAdapter),
  "gemini-cli": acpAdapter(gemini),
  "opencode-cli": acpAdapter(opencode),
  "pi-cli": host(piAdapter),
  "kimi-cli": acpAdapter(kimi),
  "hermes-cli": acpAdapter(hermes),
  "cursor-cli": host(cursorAdapter),
  "dirac-cli": host(diracAdapter),
  acp: acpAdapter(anyAcpAgent),
  acpx: host(acpxAdapter),
  orchestrator: orchestratorAdapter,
};

export function runsInContainer(agent: Agent): agent is ContainerAgent {
  return agent.kind === "plugin" || Object.hasOwn(ADAPTERS, agent.kind);
}

export async function adapterFor(agent: ContainerAgent, stateDir: string): Promise<Adapter<ContainerAgent>> {
  return agent.kind === "plugin" ? pluginAdapter(agent, stateDir) : ADAPTERS[agent.kind];
}
