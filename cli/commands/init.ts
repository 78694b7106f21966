import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import { SallyportError } from "#protocol/errors.ts";
import { STARTER_AGENT, STARTER_CONFIG } from "../project/starter.ts";
import { answer, print } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

const PRIVATE_PATHS = [".env", ".sallyport/"];

function keepSecretsOutOfGit(dir: string): void {
  const file = path.join(dir, ".gitignore");
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  const missing = PRIVATE_PATHS.filter((entry) => !text.split(/\r?\n/).includes(entry));
  const separator = text === "" || text.endsWith("\n") ? "" : "\n";
  if (missing.length > 0) appendFileSync(file, `${separator}${missing.join("\n")}\n`);
}

function init(options: CommonOptions): void {
  const file = options.config;
  if (existsSync(file)) {
    throw new SallyportError("conflict", `${file} exists already.`, "Edit it, or name another with --config.");
  }
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, STARTER_CONFIG);
  keepSecretsOutOfGit(path.dirname(file));
  answer(options, { config: path.resolve(file) }, () =>
    print(`Wrote ${file}. Next:

  sallyport up
  sallyport run ${STARTER_AGENT} "A podcast about tide pools" --out brief    # in a second terminal`),
  );
}

export function addInit(program: Command): void {
  subcommand(program, "init", "Write a config to start from", ["init", "init --config bots/sallyport.toml"]).action(
    init,
  );
}
