/** Where an agent finds the guide to its sandbox. */
import { posix } from "node:path";
import { PATHS } from "#protocol/shim.ts";
import type { LaunchFile } from "../adapters/adapter.ts";
import type { Blueprint } from "../agents/agent-container.ts";

/** The agent's copy stays out of patches and snapshots for as long as it is the same as this. */
export const GUIDE_ORIGINAL = `${PATHS.runner}/guide.md`;

export function guidePathOf({ agent, adapter }: Blueprint): string {
  const own = adapter.traits?.(agent).instructionsFile;
  return own ? posix.resolve(PATHS.home, own) : `${PATHS.workspace}/AGENTS.md`;
}

function workspaceSection({ agent: { workspace } }: Blueprint): string {
  if (!workspace?.repos.length) return "";
  const fate = workspace.push ? "are pushed to a branch for you, and go back" : "go back";
  return (
    `\n## Repository\n\n\`${PATHS.workspace}\` is a git checkout. Your changes to it, committed or not, ${fate} to the ` +
    "user as a patch. Ignored files do not, and may be gone by your next turn. You can fetch from `origin`, but not " +
    "push. If the task has a base to compare with, it is the ref `sallyport/base`.\n"
  );
}

export function guideFiles(blueprint: Blueprint): LaunchFile[] {
  const artifactDir = blueprint.adapter.artifacts ? PATHS.artifacts : undefined;
  const content = blueprint.egress.guide({ artifactDir, inputDir: PATHS.inputs }) + workspaceSection(blueprint);
  return [GUIDE_ORIGINAL, guidePathOf(blueprint)].map((path) => ({ path, content }));
}
