/** The loopback ports of a container, and what lies behind each. */
import type { NetworkConfig } from "#protocol/config/egress.ts";
import { type Destination, parseDestination } from "#protocol/hosts.ts";
import type { Broker } from "./brokers/brokers.ts";
import { openHosts } from "./gate.ts";

/** Below the ephemeral range, and away from the ports that development servers like. */
const FIRST_PORT = 28_480;

/** What clients in the container reach without the proxy. */
export const LOCAL_HOSTS = ["127.0.0.1", "localhost"];

export type Door =
  | { kind: "proxy" }
  | { kind: "broker"; broker: Broker }
  | { kind: "forward"; destination: Destination }
  /** An allowed port on the runner's own loopback, which clients would otherwise look for in the container. */
  | { kind: "local"; destination: Destination };

export function layOutDoors(network: NetworkConfig, brokers: readonly Broker[]): Map<number, Door> {
  const doors = new Map<number, Door>();
  for (const { host, port, wildcard } of openHosts(network)) {
    if (wildcard || !LOCAL_HOSTS.includes(host) || port === undefined || port < 1024 || doors.has(port)) continue;
    doors.set(port, { kind: "local", destination: { host, port } });
  }
  for (const [port, target] of Object.entries(network.forward)) {
    const destination = parseDestination(target);
    if (destination) doors.set(Number(port), { kind: "forward", destination });
  }
  let port = FIRST_PORT;
  for (const door of [{ kind: "proxy" } as const, ...brokers.map((broker) => ({ kind: "broker", broker }) as const)]) {
    while (doors.has(port)) port++;
    doors.set(port, door);
  }
  return doors;
}
