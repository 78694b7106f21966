/** Which gateway a command talks to, and with which token. */
import { SallyportClient } from "#client/client.ts";
import type { ClientOptions } from "#client/transport.ts";
import { baseUrlSchema } from "#protocol/config/fields.ts";
import { SallyportError } from "#protocol/errors.ts";
import { ADMIN_TOKEN, RUNNER_TOKEN } from "../host/secrets.ts";
import { openProject, type Project, type ProjectOptions } from "./project.ts";
import { PLACES, readSaved } from "./saved-gateways.ts";

export const DEFAULT_PORT = 8787;

export function gatewayUrl(project: Project): string {
  const saved = PLACES.map((place) => readSaved(project, place).SALLYPORT_URL).find(Boolean);
  const url = baseUrlSchema.safeParse(project.env.SALLYPORT_URL ?? saved ?? `http://127.0.0.1:${DEFAULT_PORT}`).data;
  if (!url) throw new SallyportError("invalid_config", "SALLYPORT_URL must start with https:// or http://.", "");
  return url;
}

function find(project: Project, tokenNames: string[]): ClientOptions {
  const url = gatewayUrl(project);
  const saved = PLACES.map((place) => readSaved(project, place));
  // A saved token goes to the gateway that it was made for, and to no other.
  const sources = [project.env, ...saved.filter((each) => each.SALLYPORT_URL === url)];
  const token = sources.flatMap((env) => tokenNames.map((name) => env[name]?.trim())).find(Boolean);
  if (token) return { url, token };
  const hint = `Set ${tokenNames[0]}, or run this in the folder where \`sallyport up\` runs.`;
  throw new SallyportError("unauthorized", `There is no token for ${url}.`, hint);
}

export function clientConnection(project: Project): ClientOptions {
  return find(project, ["SALLYPORT_TOKEN", ADMIN_TOKEN]);
}

export function runnerConnection(project: Project): ClientOptions {
  return find(project, [RUNNER_TOKEN]);
}

export function connect(options: ProjectOptions): SallyportClient {
  return new SallyportClient(clientConnection(openProject(options)));
}
