/** Which of a container's folders go into its session's layers. */
import { PATHS } from "#protocol/shim.ts";
import { type Blueprint, stateFoldersOf } from "./blueprint.ts";
import { GUIDE_ORIGINAL, guidePathOf } from "./guide.ts";
import { SAVED_FOLDER } from "../workspace/shell.ts";
import type { SessionFolders } from "../sessions/layers.ts";

/** Undefined where nothing outlasts the run, so that a plain command pays nothing for being in a conversation. */
export function sessionFolders(blueprint: Blueprint): SessionFolders | undefined {
  const { agent, repo } = blueprint;
  const state = stateFoldersOf(blueprint);
  if (!state && !agent.workspace && agent.lifetime !== "session") return undefined;
  return {
    state: state ?? [],
    workspace: [repo ? SAVED_FOLDER : PATHS.workspace],
    guide: { path: guidePathOf(blueprint), original: GUIDE_ORIGINAL },
  };
}
