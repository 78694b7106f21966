/** `cli` and `artifact-cli`: any program that reads its task on stdin and prints its reply. */
import { posix } from "node:path";
import type { CommandAgent } from "#protocol/config/container-agent.ts";
import { type Adapter, type LaunchFile, PATHS, type Turn } from "../adapter.ts";
import { logOutput, requireCleanExit } from "../process.ts";
import { trimmed } from "./trimmed.ts";

/** Stands for the prompt in argv, where any process could read it. */
const MESSAGE_STAND_IN = "Read the user task from stdin.";

export function fillPlaceholders(arg: string, model: string | undefined): string {
  const values: Record<string, string> = {
    artifact_dir: PATHS.artifacts,
    input_dir: PATHS.inputs,
    model: model ?? "",
    message: MESSAGE_STAND_IN,
  };
  return arg.replace(/\{(artifact_dir|input_dir|model|message)\}/g, (_, name: string) => values[name] ?? "");
}

/** Links in the working folder, so that a copied file is found by the same relative path as in the recipe. */
export function linksToCopies(agent: Pick<CommandAgent, "copy">): LaunchFile[] {
  const relative = agent.copy.map(({ to }) => posix.relative(PATHS.recipe, posix.resolve(PATHS.recipe, to)));
  const tops = new Set(relative.map((path) => path.split("/")[0] ?? "").filter(Boolean));
  return [...tops].map((name) => ({ path: `${PATHS.workspace}/${name}`, linkTo: `${PATHS.recipe}/${name}` }));
}

async function readOutput({ process, emit, limits }: Turn<unknown>, type: "text" | "log"): Promise<string> {
  let reply = "";
  for await (const text of trimmed(process.stdout.setEncoding("utf8"))) {
    emit({ type, text });
    if (reply.length <= limits.reply_bytes) reply += text;
  }
  return reply.trimEnd();
}

/** Gives the program its task, and its trimmed stdout once it has exited well. Stdout also goes out as events of `type`. */
export async function runToEnd(turn: Turn<unknown>, type: "text" | "log"): Promise<string> {
  const { process } = turn;
  process.stdin.end(turn.message);
  const [text, exit] = await Promise.all([readOutput(turn, type), process.exit, logOutput(process.stderr, turn.emit)]);
  requireCleanExit(exit);
  return text;
}

export function commandAdapter({ artifacts }: { artifacts: boolean }): Adapter<CommandAgent> {
  return {
    artifacts,
    canBeHeld: true,

    // Never `startEarly`: an arbitrary program may act, or look for its input files, before it reads stdin.
    launch: (agent, { model }) => ({
      argv: [agent.command, ...agent.args.map((arg) => fillPlaceholders(arg, model))],
      files: linksToCopies(agent),
    }),

    turn: async (turn) => ({ text: await runToEnd(turn, "text") }),
  };
}
