/** One run's account of hosts and bytes, bounded however many hosts the agent tries. */
import { Transform } from "node:stream";
import type { AgentEvent } from "#protocol/events.ts";
import { type Destination, formatDestination } from "#protocol/hosts.ts";
import { type HostTraffic, MAX_RECEIPT_HOSTS } from "#protocol/receipt.ts";
import { Refusal } from "./refusal.ts";

/** Allowed and refused hosts have half the receipt each, so that neither can push the other out. */
const MAX_NAMED_HOSTS = MAX_RECEIPT_HOSTS / 2 - 1;
const OTHERS: Destination = { host: "(others)", port: 0 };

type Direction = "bytes_sent" | "bytes_received";

export interface Meter {
  /** Throws once the run is over its limit. */
  add(direction: Direction, bytes: number): void;
  stream(direction: Direction): Transform;
}

export class Traffic {
  readonly #allowed = new Map<string, HostTraffic>();
  readonly #refused = new Map<string, HostTraffic>();
  readonly #maxMb: number;
  readonly #emit: (event: AgentEvent) => void;
  #bytes = 0;

  constructor(maxMb: number, emit: (event: AgentEvent) => void) {
    this.#maxMb = maxMb;
    this.#emit = emit;
  }

  get hosts(): HostTraffic[] {
    return [...this.#allowed.values(), ...this.#refused.values()].map((row) => ({ ...row }));
  }

  checkLimit(): void {
    if (this.#bytes <= this.#maxMb * 2 ** 20) return;
    throw new Refusal(403, `this run has used its ${this.#maxMb} MiB of traffic (network.max_mb)`);
  }

  /** Counts one tunnel or request. */
  allow(destination: Destination): Meter {
    const row = this.#count(this.#allowed, destination, { allowed: true });
    const add: Meter["add"] = (direction, bytes) => {
      this.#bytes += bytes;
      this.checkLimit();
      row[direction] += bytes;
    };
    const stream: Meter["stream"] = (direction) =>
      new Transform({
        transform(chunk: Buffer, _encoding, done): void {
          try {
            add(direction, chunk.length);
          } catch (error) {
            return done(Refusal.from(error));
          }
          done(null, chunk);
        },
      });
    return { add, stream };
  }

  /** Records what went wrong if it was a decision of ours, and gives the answer for the agent. */
  refuse(destination: Destination, error: unknown): Refusal {
    const refusal = Refusal.from(error);
    const reason = refusal.message.slice(0, 1024);
    if (refusal.status < 500) this.#count(this.#refused, destination, { allowed: false, reason });
    return refusal;
  }

  #count(
    rows: Map<string, HostTraffic>,
    destination: Destination,
    verdict: Pick<HostTraffic, "allowed" | "reason">,
  ): HostTraffic {
    const named = rows.has(formatDestination(destination)) || rows.size < MAX_NAMED_HOSTS;
    const { host, port } = named ? destination : OTHERS;
    const key = formatDestination({ host, port });
    let row = rows.get(key);
    if (!row) {
      row = { host, port, ...verdict, connections: 0, bytes_sent: 0, bytes_received: 0 };
      rows.set(key, row);
      this.#emit({ type: "egress", host, port, ...verdict });
    }
    row.connections += 1;
    return row;
  }
}
