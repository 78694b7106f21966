/** Where an HTTP agent may be. Each problem is worded to follow "the endpoint". */
import { isLoopback, isPlainlyPrivate } from "../addresses.ts";
import { parseAuthority } from "../hosts.ts";

function hostOf(url: string): string | undefined {
  return parseAuthority(new URL(url).host)?.host;
}

export function isOnLoopback(url: string): boolean {
  return isLoopback(hostOf(url) ?? "");
}

export function endpointProblem(endpoint: string, via = "gateway"): string | undefined {
  const { username, password, protocol } = new URL(endpoint);
  if (username || password) return "must not hold a password: use api_key_env";
  if (via === "runner" || isOnLoopback(endpoint)) return undefined;
  const host = hostOf(endpoint);
  if (host === undefined) return "must have a valid host";
  if (isPlainlyPrivate(host)) return 'is a private address, which only a runner may reach: set via = "runner"';
  return protocol === "https:" ? undefined : 'must be https, unless it is on loopback or has via = "runner"';
}

function serverOf(url: string): string {
  return `${isOnLoopback(url) ? "loopback" : hostOf(url)}:${new URL(url).port}`;
}

export function loopProblem(endpoint: string, gatewayUrls: string[]): string | undefined {
  if (!gatewayUrls.some((url) => serverOf(url) === serverOf(endpoint))) return undefined;
  return "is this gateway, which would call itself for ever: give the address of the agent's own server";
}
