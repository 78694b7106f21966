/** `dirac-cli`. A resumed task prints its whole history as if it were new, so each turn is a task of its own. */
import type { AgentOfKind } from "#protocol/config/coding-agent.ts";
import type { Adapter } from "../api.ts";
import { exitError, reported } from "../coding/failure.ts";
import { messages } from "../coding/lines.ts";
import { argvOf, STAND_IN_KEY } from "../coding/setup.ts";
import { diracMessageSchema } from "./messages.ts";

export const diracAdapter: Adapter<AgentOfKind<"dirac-cli">> = {
  launch({ agent, model }) {
    const { permissions, trust_workspace } = agent;
    const actions = { readFiles: permissions !== "deny", editFiles: false, executeCommands: false, useBrowser: false };
    const settings = { hooksEnabled: trust_workspace, autoApprovalSettings: { version: 1, actions } };
    const flags = [...(permissions === "all" ? ["--yolo"] : []), ...(model ? ["--model", model] : [])];
    return {
      // It reads stdin only if that is a pipe or a file, and the shim's is a socket.
      argv: ["sh", "-c", 'cat | "$@"', "sh", ...argvOf(agent, "dirac", "--json", ...flags)],
      env: { DIRAC_API_KEY: STAND_IN_KEY },
      files: { ".dirac/data/globalState.json": JSON.stringify(settings) },
    };
  },

  async turn(turn) {
    turn.process.stdin.end(turn.prompt);
    const spent = { input_tokens: 0, output_tokens: 0, cost_usd: 0 };
    const said = { completion: "", error: "" };
    let counted: string | undefined;
    for await (const message of messages(turn, diracMessageSchema)) {
      switch (message.type) {
        case "completion":
        case "error":
          said[message.type] = message.text || said[message.type];
          break;
        case "request":
          if (message.id === counted || message.input === 0) break;
          counted = message.id;
          spent.input_tokens += message.input;
          spent.output_tokens += message.output;
          spent.cost_usd += message.cost;
          turn.emit({ type: "usage", ...spent, cost_usd: spent.cost_usd || null });
          break;
        default:
          turn.emit(message);
      }
    }
    const exit = await turn.process.exit;
    if (said.error) throw reported(said.error);
    if (exit.code !== 0 || !said.completion) throw exitError(exit);
    return { text: said.completion };
  },
};
