/**
 * The shim's operations. Each has a channel of its own over the container's stdio (multiplexer/), which the runner
 * opens. A call has JSON both ways, and any other channel bytes. No schema lives here, so that the shim loads none.
 */

export const PATHS = {
  workspace: "/workspace",
  home: "/home/agent",
  artifacts: "/artifacts",
  inputs: "/inputs",
  tmp: "/tmp",
  /** For files that the runner gives every agent, such as the CA bundle. */
  runner: "/run/sallyport",
  /** Read-only: the files that the recipe copies into its image. */
  recipe: "/recipe",
  /** Read-only: the shim, its Node, and under `bin/` the tools given to agents. */
  shim: "/.sallyport",
} as const;

/** Every container's host name, which leads to its own loopback. */
export const HOSTNAME = "sandbox";

/** What a channel is opened for, as JSON. */
export type ShimRequest = { call: keyof ShimCalls } | { channel: keyof ShimChannels; request: unknown };

/** A process that a signal ended has no code. */
export interface Exit {
  code: number | null;
  signal: string | null;
}

export interface FolderEntry {
  /** Relative to the listed folder. Folders themselves are not listed. */
  name: string;
  kind: "file" | "link" | "special" | "unreadable";
  size: number;
}

export interface Listing {
  entries: FolderEntry[];
  /** The folder holds more than was asked for. */
  more: boolean;
}

export interface SurveyRequest {
  /** The files and folders that a session keeps. */
  roots: string[];
  /** Left out for as long as it is the same as its original. */
  guide: { path: string; original: string };
  /** Counts everything as changed. */
  afresh: boolean;
}

/** In bytes, as a tar would hold them. */
export interface Survey {
  total: number;
  changed: number;
  /** `changed`, with the rest of what the top layer holds. Absent if nothing has changed, or that layer must stay. */
  merged?: number;
}

export interface ShimCalls {
  /** Answers once every port is open on 127.0.0.1. */
  listen(request: { ports: number[] }): null;
  /**
   * The runner chooses `id`, so that it can ask for the process's stdio and exit without waiting for this answer. A
   * `held` process waits at its `gate` before it runs its program, and `wait` refuses if that then cannot be run.
   */
  spawn(request: { id: number; argv: string[]; env: Record<string, string>; cwd: string; held?: boolean }): null;
  wait(request: { id: number }): Exit;
  /** Signals the process and its group. */
  signal(request: { id: number; signal: string }): null;
  /** Kills every process but the init and the shim. */
  killAll(request: null): null;
  list(request: { path: string; limit: number }): Listing;
  link(request: { path: string; target: string }): null;
  /** Removes what is in each, apart from the paths in `except`. */
  empty(request: { folders: string[]; except?: string[] }): null;
  /** Finds what has changed since the last `pack` or `unpack`. */
  survey(request: SurveyRequest): Survey;
  /** Takes what is there now for saved, as it is in a new container on a session's own disk. */
  adopt(request: SurveyRequest): null;
}

export interface ShimChannels {
  /** Stdin in, stdout out. Output ends when the process does, whoever else holds its pipes. */
  stdio: { id: number };
  stderr: { id: number };
  /** In: an empty line, which lets a held process run its program. */
  gate: { id: number };
  read: { path: string };
  /** Answered once the file is complete. */
  write: { path: string; mode: number };
  /** Answered when the port has a connection, whose bytes it then carries. */
  accept: { port: number };
  /** Out: one layer of a snapshot, with what the last `survey` found. With `merge`, it can replace the top layer. */
  pack: { merge: boolean };
  /** In: one layer, of which only what lies under `roots` is taken. Answered once it is in place. */
  unpack: { roots: string[] };
}
