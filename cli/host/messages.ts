/** What the CLI and the process that hosts the Worker say to each other. */
import type { Manifest } from "./manifest.ts";

export const LOOPBACK = "127.0.0.1";

export interface HostRequest {
  manifest: Manifest;
  /** 0 picks a free one. */
  port: number;
  dataDir: string;
  secrets: Record<string, string>;
}

export type HostReport =
  | { type: "ready"; port: number }
  | { type: "failed"; message: string }
  | { type: "log"; level: string; message: string };
