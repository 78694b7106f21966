/** What a benchmark is given, and what it reports. */
import type { SallyportClient } from "#client/client.ts";

/** A real `sallyport up`, started for one row alone. */
export interface Bench {
  url: string;
  token: string;
  client: SallyportClient;
  /** The process of `sallyport up`, which is the runner. The gateway is a child of it. */
  pid: number;
  stateDir: string;
  samples: number;
  /** How many containers the runner has, counting those that are on their way out. */
  countContainers(this: void, runnerId: string): number | Promise<number>;
}

export interface Figure {
  label: string;
  unit: string;
  values: number[];
}

export type Bound = { atMost: number } | { atLeast: number };

export interface Result {
  ours: Figure;
  /** What it is compared with, measured in the same run. */
  peer?: Figure;
  /** Measured in turn with those two, and compared with ours against no target. */
  others?: Figure[];
  /** The bound on the ratio of our median to the peer's, or with no peer on our median itself. */
  target?: Bound;
  /** The bound on the ratio of the 95th percentiles. */
  tailTarget?: Bound;
}

export interface Row {
  name: string;
  /** Installs outside programs. A row that has this then runs in a network with nothing but loopback. */
  install?(): Promise<unknown>;
  /** It takes root and an engine or a cluster of its own, so it runs only when it is named. */
  onRequest?: boolean;
  /** A script that it must run under, and a variable which that script sets. */
  under?: { script: string; sets: string };
  run(withBench: WithBench, samples: number): Promise<Result[]>;
}

export interface Setup {
  config: string;
  env?: Record<string, string>;
  /** `gateway` has no runner. */
  command?: "up" | "gateway";
  /** For a runner that is not on the usual engine. */
  countContainers?: Bench["countContainers"];
}

/** Starts Sallyport with this config and these variables, and stops it after `use`. */
export type WithBench = <Value>(setup: Setup, use: (bench: Bench) => Promise<Value>) => Promise<Value>;
