/** Where a session's workspace stands. Most of it comes out of the container, so every field is checked. */
import { z } from "zod";
import { repoUrls, type WorkspaceConfig } from "#protocol/config/workspace.ts";
import { SallyportError } from "#protocol/errors.ts";
import { isRefName, listedRepo } from "#protocol/repos.ts";
import type { WorkspaceRequest } from "#protocol/run.ts";

/** To a git server, all zeros mean "delete". */
const objectId = z.string().regex(/^(?!0+$)[0-9a-f]{40}$/);
const refName = z.string().max(255).refine(isRefName);

export const changesSchema = z.object({
  /** Of the working folder. */
  tree: objectId,
  /** A commit of that tree, which follows what was last pushed. */
  tip: objectId,
  /** The agent's own HEAD, and the branch that it is on. */
  head: objectId,
  branch: refName.optional().catch(undefined),
});
export type Changes = z.infer<typeof changesSchema>;

export const clonedSchema = z.object({
  /** What was checked out, and what the patch applies to. */
  commit: objectId,
  /** The branch that it was the head of. */
  branch: refName.optional().catch(undefined),
});

export const pushedSchema = z.object({
  /** Follows the prefix, which is always taken from the runner's own config. */
  suffix: z.hex().length(12),
  commit: objectId,
  pullRequest: z.string().max(512).optional(),
});
export type Pushed = z.infer<typeof pushedSchema>;

export const checkoutSchema = clonedSchema.extend({
  repo: z.string(),
  ref: refName.optional(),
  base: refName.optional(),
  changes: changesSchema.optional(),
  pushed: pushedSchema.optional(),
});
export type Checkout = z.infer<typeof checkoutSchema>;

/** A request that names no ref carries on with the one that the session has. */
export function sameOrigin(checkout: Checkout | undefined, { repo, ref }: WorkspaceRequest): boolean {
  return !!checkout && !!listedRepo([checkout.repo], repo) && (ref === undefined || ref === checkout.ref);
}

/** What the run asks for, else what its session has, else the first repository. The gateway's check is not relied on. */
export function chooseOrigin(
  config: WorkspaceConfig | undefined,
  wanted: WorkspaceRequest | undefined,
  earlier: Checkout | undefined,
): WorkspaceRequest | undefined {
  const repos = repoUrls(config);
  if (!wanted) {
    const repo = (earlier && listedRepo(repos, earlier.repo)) ?? repos[0];
    return repo === undefined ? undefined : { repo };
  }
  const repo = listedRepo(repos, wanted.repo);
  if (!repo) {
    const hint = "An operator can add it to the agent's `workspace.repos` in the runner's config.";
    throw new SallyportError("forbidden", "The runner does not let this agent clone that repository.", hint);
  }
  const bad = [wanted.ref, wanted.base].find((name) => name !== undefined && !isRefName(name));
  if (bad) throw new SallyportError("invalid_request", `${JSON.stringify(bad)} is not a branch, a tag or a commit.`);
  return { ...wanted, repo };
}
