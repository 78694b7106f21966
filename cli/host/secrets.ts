import { gatewayPart, secretNames, type Config } from "#protocol/config/config.ts";

export type Env = Record<string, string | undefined>;

export const ADMIN_TOKEN = "SALLYPORT_ADMIN_TOKEN";
export const RUNNER_TOKEN = "SALLYPORT_RUNNER_TOKEN";
export const TOKENS: readonly string[] = [ADMIN_TOKEN, RUNNER_TOKEN];

/** The variables that the Worker may see. Provider keys are not among them: those stay with the runner. */
export function gatewaySecretNames(config: Config): string[] {
  return [...new Set([...TOKENS, ...secretNames(gatewayPart(config))])];
}

export function gatewaySecrets(config: Config, env: Env): Record<string, string> {
  return Object.fromEntries(gatewaySecretNames(config).flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
}
