/** Hosts as config and agents spell them, brought to the one spelling that rules are checked against. */
import ipaddr from "ipaddr.js";

export interface Destination {
  /** A lower-case ASCII name without a final dot, or a canonical address without brackets. */
  host: string;
  port: number;
}

export interface HostRule {
  host: string;
  /** The rule covers every name under `host`, and not `host` itself. */
  wildcard: boolean;
  port: number | undefined;
}

const DEFAULT_PORTS = [80, 443];
const AUTHORITY = /^(\[[\da-f:.]+\]|[^\s:/\\?#@[\]%]+)(?::(\d{1,5}))?$/i;
const NAME = /^(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*$/;

export function isAddress(host: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(host) || ipaddr.IPv6.isValid(host);
}

/** Reads `host` or `host:port`. The URL parser settles case, international names and every way to write an address. */
export function parseAuthority(text: string): { host: string; port: number | undefined } | undefined {
  const [, written, digits] = AUTHORITY.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (!written || !URL.canParse(`http://${written}`) || port === 0 || (port ?? 0) > 65_535) return undefined;
  const { hostname } = new URL(`http://${written}`);
  if (hostname.startsWith("[")) return { host: ipaddr.process(hostname.slice(1, -1)).toString(), port };
  const host = hostname.replace(/\.$/, "");
  return NAME.test(host) && URL.parse(`http://${host}`)?.hostname === host ? { host, port } : undefined;
}

export function parseDestination(text: string, defaultPort?: number): Destination | undefined {
  const authority = parseAuthority(text);
  const port = authority?.port ?? defaultPort;
  return authority && port !== undefined ? { host: authority.host, port } : undefined;
}

export function formatDestination({ host, port }: Destination, defaultPort?: number): string {
  const name = host.includes(":") ? `[${host}]` : host;
  return port === defaultPort ? name : `${name}:${port}`;
}

export function parseHostRule(entry: string): HostRule | undefined {
  const wildcard = entry.startsWith("*.");
  const text = wildcard ? entry.slice(2) : entry;
  const authority = parseAuthority(ipaddr.IPv6.isValid(text) ? `[${text}]` : text);
  if (!authority || (wildcard && isAddress(authority.host))) return undefined;
  return { ...authority, wildcard };
}

/** For entries that the config's schema has passed. */
export function parseHostRules(entries: readonly string[]): HostRule[] {
  return entries.flatMap((entry) => parseHostRule(entry) ?? []);
}

export function coversHost(rule: HostRule, host: string): boolean {
  return rule.wildcard ? host.endsWith(`.${rule.host}`) : host === rule.host;
}

export function covers(rule: HostRule, { host, port }: Destination): boolean {
  return coversHost(rule, host) && (rule.port === undefined ? DEFAULT_PORTS.includes(port) : rule.port === port);
}
