/** Finds the job a container: on its session's own disk if that is here, else on a copy of the prepared workspace. */
import type { RepoConfig } from "#protocol/config/workspace.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { AgentContainer } from "../../agents/agent-container.ts";
import type { DiskState, Lease } from "../../agents/lease.ts";
import type { RunEgress } from "../../egress/egress.ts";
import { numberIn } from "../../forges/forge.ts";
import { type Memory, turnOf, undoneCheckout } from "../../sessions/memory.ts";
import { fetchCommit } from "../../workspace/fetch.ts";
import { join, type Joined, remoteOf } from "../../workspace/follow.ts";
import type { Installer } from "../../workspace/installer.ts";
import { suffixFor } from "../../workspace/push.ts";
import { notify } from "../../workspace/shell.ts";
import { type Checkout, chooseOrigin, hasChanges, type Origin, sameOrigin } from "../../workspace/state.ts";
import type { AttemptContext } from "../context.ts";

/** The clone, the checkout, the install and the run's own fetch have `setup_timeout_ms` each. */
export const TIMED_STEPS = 4;
/** A preparation that is already under way may have begun before the commit that the run needs. */
const MAX_REFRESHES = 2;
/** From this size on, a restore would still be under way when the next warm container is started. */
const SLOW_TO_RESTORE_BYTES = 10 * 1024 * 1024;

export interface Taken {
  container: AgentContainer;
  /** Its files are as the session's last turn left them, so nothing is to be restored. */
  holdsSession: boolean;
  repo?: TakenRepo;
}

export interface TakenRepo {
  config: RepoConfig;
  installer: Installer;
  disk: DiskState;
  /** Where the checkout is to stand. Its commits have been fetched. */
  checkout: Checkout;
  /** The session has worked on it before. */
  isResumed: boolean;
}

/** After `!undo` the host still has what the undone turn pushed. The next push replaces that, on the same branch. */
function withUndonePush(checkout: Checkout, undone: Checkout | undefined): Checkout {
  if (!undone?.pushed || undone.repo !== checkout.repo || undone.branch !== checkout.branch) return checkout;
  const { commit, head: _, isUnsaved: __, undone: earlier, ...branch } = undone.pushed;
  // That turn began anew after a merge, so what the session had before does not belong on its branch.
  if (checkout.pushed && checkout.pushed.suffix !== branch.suffix && checkout.commit !== undone.commit) return checkout;
  // It may have left a person's branch for one of the runner's own, which has no `branch`.
  const same = { branch: undefined, ...branch };
  return { ...checkout, pushed: { ...checkout.pushed, ...same, undone: earlier ?? commit } };
}

/**
 * With `push.follow`, a turn that is asked on a pull request works on that, whatever refs the job names. So does one
 * that names only the pull request's own ref, such as refs/pull/7/head, which tells neither its branch nor its base.
 */
async function findOrigin(
  { job, limit }: AttemptContext,
  lease: Lease,
  egress: RunEgress,
  earlier: Checkout | undefined,
): Promise<{ origin?: Origin; joined?: Joined }> {
  const { workspace } = lease.blueprint.agent;
  const origin = chooseOrigin(workspace, job.workspace, earlier);
  const remote = remoteOf(egress.git, origin?.config);
  const number = job.pull_request;
  if (!origin || !number || !remote || !(remote.push.follow || origin.ref?.startsWith("refs/"))) return { origin };
  const { repo, config } = origin;
  const isKnown = earlier && [earlier.askedOn, numberIn(earlier.pushed?.pullRequest)].includes(number);
  if (isKnown && sameOrigin(earlier, { repo })) return { origin: { repo, config } };

  const unread = `Pull request ${number} of ${repo} could not be read`;
  limit(config.setup_timeout_ms, "workspace_error", `${unread} in time.`);
  const joined = await join(remote, number).catch((error: unknown) => {
    if (remote.push.follow) throw new SallyportError("workspace_error", `${unread}: ${messageOf(error)}`);
  });
  if (!joined) return { origin };
  return { origin: chooseOrigin(workspace, { repo, ...joined.refs }, undefined), joined };
}

/** A new checkout of a pull request. The commit that it starts on counts as the last that was pushed. */
function withJoined(checkout: Checkout, { job }: AttemptContext, { into, pull }: Joined): Checkout {
  const { commit } = checkout;
  const shared = { suffix: suffixFor(turnOf(job)), commit, head: commit, isShared: true };
  const pushed = pull && { ...shared, branch: pull.branch, pullRequest: pull.url };
  return { ...checkout, askedOn: job.pull_request, into, pushed };
}

/** A container on a disk, and where its checkout is to stand. */
type OnDisk = Pick<Taken, "container" | "holdsSession"> & Pick<TakenRepo, "disk" | "checkout">;

/** A new checkout, at the newest commit. If that needs a new install which others could share, it waits for that. */
async function takeNew(context: AttemptContext, lease: Lease, egress: RunEgress, origin: Origin): Promise<OnDisk> {
  const { config, repo, base } = origin;
  const ref = origin.ref ?? config.ref;
  for (let refreshes = 0; ; refreshes++) {
    const options = { refresh: refreshes > 0, orUninstalled: ref !== config.ref };
    const { container, disk } = await lease.takeCopy(config, context, options);
    container.open(egress);
    const shell = { sandbox: container.sandbox, emit: context.emit };
    const { commit, branch, installHash } = await fetchCommit(shell, config, { ref, base });
    const isShared = ref === config.ref || (branch !== undefined && branch === disk.branch);
    const isOutdated = disk.installed !== undefined && disk.installed !== installHash;
    if (isShared && isOutdated && refreshes < MAX_REFRESHES) continue;
    if (!commit) notify(context, `The default branch of ${repo} has no commits yet, so the workspace starts empty.`);
    return { container, holdsSession: false, disk, checkout: { repo, ref, base, commit, branch } };
  }
}

/** The session's own disk, or a copy with the commit that the session began on. */
async function takeResumed(
  context: AttemptContext,
  lease: Lease,
  egress: RunEgress,
  { config, checkout, turn }: { config: RepoConfig; checkout: Checkout; turn: string },
): Promise<OnDisk> {
  const kept = await lease.takeKept(config, { key: context.job.session?.key ?? "", turn });
  const { container, disk } = kept ?? (await lease.takeCopy(config, context, { orUninstalled: true }));
  container.open(egress);
  const shell = { sandbox: container.sandbox, emit: context.emit };
  if (kept) return { container, holdsSession: true, disk, checkout };
  await fetchCommit(shell, config, { base: checkout.base, pinned: checkout });
  const pushed = checkout.pushed?.isUnsaved ? undefined : checkout.pushed;
  return { container, holdsSession: false, disk, checkout: { ...checkout, pushed } };
}

export async function takeContainer(
  context: AttemptContext,
  lease: Lease,
  egress: RunEgress,
  memory: Memory,
): Promise<Taken> {
  const { job } = context;
  const { checkout: earlier, turn } = memory;
  const { origin, joined } = await findOrigin(context, lease, egress, earlier);
  if (joined?.notice) notify(context, joined.notice);
  const isResumed = !!earlier && !!origin && !joined && sameOrigin(earlier, origin);
  if (earlier && !isResumed && hasChanges(earlier)) {
    notify(
      context,
      "The repository or ref has changed, so the workspace no longer holds this session's earlier edits.",
    );
  }
  if (!origin) {
    const container = await lease.takePlain(job.session && { key: job.session.key, turn });
    container.open(egress);
    if (!container.hasServed && memory.bytes >= SLOW_TO_RESTORE_BYTES) lease.putOffRefill();
    return { container, holdsSession: container.hasServed };
  }

  const { config, repo } = origin;
  const tooSlow = `The workspace of ${repo} was not ready in time (workspace.setup_timeout_ms).`;
  context.limit(TIMED_STEPS * config.setup_timeout_ms, "workspace_error", tooSlow);
  const { preparation: installer } = await lease.repo(config).setup();
  const { container, holdsSession, disk, checkout } = await (isResumed
    ? takeResumed(context, lease, egress, { config, checkout: { ...earlier, repo }, turn })
    : takeNew(context, lease, egress, origin));
  const standing = joined ? withJoined(checkout, context, joined) : withUndonePush(checkout, undoneCheckout(job));
  return { container, holdsSession, repo: { config, installer, disk, isResumed, checkout: standing } };
}
