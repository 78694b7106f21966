/** What a benchmark is given, and what it reports. */
import type { SallyportClient } from "#client/client.ts";
import type { Config } from "#protocol/config/config.ts";

/** A real `sallyport up`, started for one row alone. */
export interface Bench {
  url: string;
  token: string;
  client: SallyportClient;
  config: Config;
  /** The process of `sallyport up`. */
  pid: number;
  samples: number;
}

export interface Figure {
  label: string;
  unit: string;
  values: number[];
}

export interface Result {
  ours: Figure;
  /** What it is compared with, measured in the same run. */
  peer?: Figure;
  /** The bound on the ratio of our median to the peer's. */
  target?: { atMost: number } | { atLeast: number };
}

export interface Row {
  name: string;
  run(withBench: WithBench): Promise<Result[]>;
}

/** Starts `sallyport up` with this config and these variables, and stops it after `use`. */
export type WithBench = <Value>(
  setup: { config: string; env?: Record<string, string> },
  use: (bench: Bench) => Promise<Value>,
) => Promise<Value>;
