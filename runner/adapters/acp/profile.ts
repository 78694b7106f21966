import type { AgentSettings, Launch, Setup, ToolRequest, Traits } from "../api.ts";
import type { KnownCall } from "./calls.ts";

/** What the protocol leaves open, for one launch of one program. */
export interface Profile {
  launch: Launch;
  /** It can open a new session with no network, and so in a warm container. */
  opensEarly?: boolean;
  /** Set after every new, load and resume, since nothing else makes an agent ask. */
  mode?: string;
  /** The model, if the launch cannot say it and the session must be told. */
  sessionModel?: string;
  /** The `_meta` of a request that opens a session. */
  sessionMeta?: Record<string, unknown>;
  /** It reports a failed turn as one that ended well, with nothing said. */
  failsSilently?: boolean;
  /** Its token counts include earlier turns, so they are left to the broker. */
  countsWholeSession?: boolean;
  /** Its total cost starts from nothing in a new process, though the session is resumed. */
  costIsOfProcess?: boolean;
  /** For a program whose requests for permission do not use the usual fields. */
  describe?(call: KnownCall): ToolRequest | undefined;
}

export interface AcpProgram<Agent = AgentSettings> {
  traits(agent: Agent): Traits;
  profile(setup: Setup<Agent>): Profile;
}
