/** The secrets on this machine. No value is ever shown. */
import { statSync } from "node:fs";
import { secretNames, type Config } from "#protocol/config/config.ts";
import type { Check } from "#protocol/diagnostics.ts";
import { TOKENS } from "../host/secrets.ts";
import { envFileOf, type Project } from "../project/project.ts";
import { error, warning } from "./check.ts";

const SHORTEST_TOKEN = 16;

export function checkSet(project: Project, names: string[]): Check[] {
  const fix = `Add it to ${envFileOf(project.configFile)}, or to the environment.`;
  return names.filter((name) => !project.env[name]).map((name) => error(`secret ${name}`, "It is not set.", fix));
}

export function checkTokens({ env }: Project, config: Config): Check[] {
  const names = [...TOKENS, ...secretNames(config.identities)].filter((name) => env[name]);
  const fix = "Give it a value of its own, as from `openssl rand -hex 32`.";
  return names.flatMap((name) => {
    const first = names.find((other) => env[other] === env[name]);
    if (first !== name) return [error(`secret ${name}`, `It has the same value as ${first}.`, fix)];
    return (env[name]?.length ?? 0) < SHORTEST_TOKEN
      ? [warning(`secret ${name}`, "It is short enough to guess.", fix)]
      : [];
  });
}

export function checkEnvFile(project: Project): Check[] {
  const file = envFileOf(project.configFile);
  const readableByAll = ((statSync(file, { throwIfNoEntry: false })?.mode ?? 0) & 0o004) !== 0;
  return readableByAll ? [warning(file, "Every user of this machine can read it.", `chmod 600 ${file}`)] : [];
}
