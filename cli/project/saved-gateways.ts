/** The gateways that were set up from this folder: where each is, and the tokens that were made for it. */
import { randomBytes } from "node:crypto";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import path from "node:path";
import { TOKENS, type Env } from "../host/secrets.ts";
import { readEnvFile } from "./env-file.ts";
import type { Project } from "./project.ts";

export const PLACES = ["local", "cloudflare"] as const;
export type Place = (typeof PLACES)[number];

export function savedFile(project: Project, place: Place): string {
  return path.join(project.stateDir, `${place}.env`);
}

export function readSaved(project: Project, place: Place): Env {
  return readEnvFile(savedFile(project, place));
}

export function save(project: Project, place: Place, values: Env): void {
  const file = savedFile(project, place);
  const lines = Object.entries({ ...readSaved(project, place), ...values }).map(
    ([name, value]) => `${name}=${value}\n`,
  );
  mkdirSync(project.stateDir, { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, lines.join(""), { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

/** The project's variables with both tokens. One that is unset is made once, and kept; one that is set is not stored. */
export function envWithTokens(project: Project, place: Place): Env {
  const env = { ...readSaved(project, place), ...project.env };
  const unset = TOKENS.filter((name) => !env[name]);
  const made = Object.fromEntries(unset.map((name) => [name, randomBytes(32).toString("hex")]));
  if (unset.length > 0) save(project, place, made);
  return { ...env, ...made };
}
