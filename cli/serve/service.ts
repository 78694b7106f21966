import type { Config } from "#protocol/config/config.ts";
import type { Project } from "../project/project.ts";

/** What the files said when they were last read. */
export interface Settings {
  project: Project;
  config: Config;
}

/** The gateway or the runner, as a part of a long-lived command. */
export interface Service {
  /** Settles only if it ends without being told to by this process. */
  ended: Promise<void>;
  reload(settings: Settings): Promise<void>;
  /** Ends it now. */
  stop(): Promise<void>;
}
