/** The guide that tells an agent about its sandbox and its repository, and where the agent finds it. */
import { posix } from "node:path";
import type { RepoConfig } from "#protocol/config/workspace.ts";
import { PATHS } from "#protocol/shim.ts";
import type { Checkout } from "../workspace/state.ts";
import type { Blueprint } from "./blueprint.ts";

/** The agent's copy stays out of a session's layers for as long as it is the same as this. */
export const GUIDE_ORIGINAL = `${PATHS.runner}/guide.md`;

export function guidePathOf({ agent, adapter }: Blueprint): string {
  const own = adapter.traits?.(agent).instructionsFile;
  return own ? posix.resolve(PATHS.home, own) : `${PATHS.workspace}/AGENTS.md`;
}

/** A branch's name may hold backticks, and whoever opens a pull request chooses it. */
const quoted = (name: string): string => JSON.stringify(name);

function describeCheckout({ install, push }: RepoConfig, { repo, ref, base, branch, commit }: Checkout): string {
  const start = branch ? `the branch ${quoted(branch)}` : quoted(ref ?? commit ?? "HEAD");
  const fate = push ? `are pushed for you to a branch under ${quoted(push.prefix)}, and go back` : "go back";
  return [
    `\`${PATHS.workspace}\` is a git checkout of ${repo}, ${commit ? `from ${start}` : "which has no commits yet"}.`,
    base && `The task compares it with ${quoted(base)}, which is the ref \`sallyport/base\`.`,
    install && "Its dependencies are installed, and are installed again before your next turn if you change them.",
    install === "auto" && "Python's are in `.venv`.",
    `Your changes, committed or not, ${fate} to the user as a patch.`,
    "Ignored files, other branches and edits inside submodules do not. Ignored files may be gone by your next turn.",
    "You can fetch from `origin` and rebase on it, but not push.",
  ]
    .filter(Boolean)
    .join(" ");
}

export function guideText({ adapter, egress, repo }: Blueprint, checkout?: Checkout): string {
  return egress.guide({
    artifactDir: adapter.artifacts ? PATHS.artifacts : undefined,
    inputDir: PATHS.inputs,
    repository: repo && checkout && describeCheckout(repo, checkout),
  });
}
