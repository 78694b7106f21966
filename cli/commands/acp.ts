import type { Command } from "commander";
import { connect } from "../project/connection.ts";
import { subcommand, type CommonOptions } from "./define.ts";

async function acp(agent: string | undefined, options: CommonOptions & { model?: string }): Promise<void> {
  const client = connect(options);
  const { serveAcp } = await import("../acp/serve.ts");
  await serveAcp(client, { agent, model: options.model });
}

export function addAcp(program: Command): void {
  subcommand(program, "acp [agent]", "Be an Agent Client Protocol agent on stdio, for an editor or acpx", [
    "acp reviewer",
  ])
    .option("-m, --model <model>", "use another model, where the agent allows that")
    .action(acp);
}
