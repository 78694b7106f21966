import ipaddr from "ipaddr.js";
import { isAddress } from "./hosts.ts";

const GLOBAL_IPV6 = "2000::/3";
const NAT64 = "64:ff9b::/96";
/** Azure's host agent, which answers at an address in public space. */
export const AZURE_WIRE_SERVER = "168.63.129.16";

export function inRange(address: string, range: string): boolean {
  const parsed = ipaddr.process(address);
  const [base, bits] = ipaddr.parseCIDR(range);
  return parsed.kind() === base.kind() && parsed.match(base, bits);
}

/** True only of ordinary addresses on the internet, so that a range nobody thought of is refused. */
export function isPublic(address: string): boolean {
  const parsed = ipaddr.process(address);
  if (parsed.kind() === "ipv4") return parsed.range() === "unicast" && parsed.toString() !== AZURE_WIRE_SERVER;
  if (inRange(address, NAT64)) return isPublic(parsed.toByteArray().slice(12).join("."));
  return parsed.range() === "unicast" && inRange(address, GLOBAL_IPV6);
}

export function isLoopback(host: string): boolean {
  return isAddress(host) ? ipaddr.process(host).range() === "loopback" : /(^|\.)localhost$/.test(host);
}

/** Whether the spelling alone, with no lookup, shows that a host is not on the internet. */
export function isPlainlyPrivate(host: string): boolean {
  return isAddress(host) ? !isPublic(host) : isLoopback(host);
}
