/** The proxy that the runner's own machine is told to use. */
import ipaddr from "ipaddr.js";
import { SallyportError } from "#protocol/errors.ts";
import { coversHost, type Destination, isAddress, parseHostRule } from "#protocol/hosts.ts";
import { inRange, isLoopback } from "#protocol/addresses.ts";

export type Env = Readonly<Record<string, string | undefined>>;

function setting(env: Env, name: string): string {
  return (env[name.toLowerCase()] || env[name] || "").trim();
}

function exempts(entry: string, { host, port }: Destination): boolean {
  if (entry === "*") return true;
  if (ipaddr.isValidCIDR(entry)) return isAddress(host) && inRange(host, entry);
  const rule = parseHostRule(entry.replace(/^\*?\./, ""));
  if (!rule || (rule.port ?? port) !== port) return false;
  return coversHost(rule, host) || coversHost({ ...rule, wildcard: true }, host);
}

export function hostProxyFor(env: Env, destination: Destination, name: "HTTP_PROXY" | "HTTPS_PROXY"): URL | undefined {
  const value = setting(env, name);
  if (!value || isLoopback(destination.host)) return undefined;
  const exemptions = setting(env, "NO_PROXY").split(/[\s,]+/);
  if (exemptions.some((entry) => exempts(entry, destination))) return undefined;
  const url = URL.parse(value.includes("://") ? value : `http://${value}`);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new SallyportError("invalid_config", `The runner's ${name} is not an http or https URL.`);
}

export function proxyAuthorization({ username, password }: URL): Record<string, string> {
  if (!username) return {};
  const credentials = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return { "proxy-authorization": `Basic ${Buffer.from(credentials).toString("base64")}` };
}
