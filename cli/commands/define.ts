/** What all subcommands have in common. */
import { InvalidArgumentError, Option, type Command } from "commander";
import { DEFAULT_PORT } from "../project/connection.ts";
import { CONFIG_FILE, type ProjectOptions } from "../project/project.ts";

export interface CommonOptions extends ProjectOptions {
  json?: boolean;
}

/** Adds a subcommand with the options that all have. Each example is what follows `sallyport`. */
export function subcommand(parent: Command, usage: string, description: string, examples: string[]): Command {
  return parent
    .command(usage)
    .description(description)
    .option("-c, --config <file>", "the config; .env is read from beside it", CONFIG_FILE)
    .option("--state <dir>", "where data and tokens are kept (default: .sallyport beside the config)")
    .option("--json", "print JSON")
    .addHelpText("after", `\nExamples:\n${examples.map((example) => `  sallyport ${example}`).join("\n")}`);
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** For an option that may be given several times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function outOption(): Option {
  return new Option("-o, --out <dir>", "save the run's files in this folder, over any of the same name");
}

export function verboseOption(): Option {
  return new Option("-v, --verbose", "also show the agent's thinking and its stderr");
}

export function portOption(): Option {
  const help = "the gateway's port on 127.0.0.1; 0 picks a free one";
  return new Option("-p, --port <n>", help).argParser(wholeNumber(0, 65_535)).default(DEFAULT_PORT);
}
