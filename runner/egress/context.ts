import type { HttpClient } from "./http-client.ts";
import type { Outbound } from "./outbound.ts";
import type { Traffic } from "./traffic.ts";

/** What the proxy and the brokers of one run share. */
export interface RunContext {
  outbound: Outbound;
  http: HttpClient;
  traffic: Traffic;
  /** Aborts when the run ends. */
  signal: AbortSignal;
  usedSecrets: Set<string>;
}
