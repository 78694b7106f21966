/** Takes what a turn has made out of its container and stores it at the gateway: the patch, the files and the session. */
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "#protocol/errors.ts";
import { type SavedSession, savedSessionSchema } from "#protocol/job.ts";
import type { AgentContainer } from "../../agents/agent-container.ts";
import type { KeptDisk } from "../../agents/lease.ts";
import { type Collected, collectArtifacts } from "../../files/artifacts.ts";
import { Uploads } from "../../files/transfers.ts";
import { sessionFolders } from "../../agents/session-folders.ts";
import { saveLayer, type SessionFolders, type Stack } from "../../sessions/layers.ts";
import { type Memory, toSaved, turnOf } from "../../sessions/memory.ts";
import { keepProposal } from "../../workspace/proposal.ts";
import { commitMessage, type Delivered, type Words } from "../../workspace/pull-request.ts";
import { notify } from "../../workspace/shell.ts";
import type { Checkout, Pushed } from "../../workspace/state.ts";
import type { AttemptContext } from "../context.ts";
import { INTERRUPT_WITHIN_MS } from "../leg.ts";
import { unlessEnded } from "../outcome.ts";
import { type Changes, COLLECT_WITHIN_MS, type Files, storePatch, takeChanges } from "../patch.ts";
import type { Workspace } from "./prepare-workspace.ts";
import type { Turn } from "./run-turn.ts";

export interface Saved {
  files: Files;
  /** The checkout as the turn left it, if it may be pushed. */
  deliverable?: Checkout;
  /** Set if the container's disk can serve the session's next turn. */
  disk?: KeptDisk;
  /** What the gateway is to keep of the session, given what has been delivered since. */
  session(delivered: Delivered | undefined): SavedSession | undefined;
}

/** The reply is worth having even if the session cannot move on, so a failure here is only a notice. */
async function storeLayer(
  context: AttemptContext,
  { snapshots, blueprint }: AgentContainer,
  folders: SessionFolders,
  before: Memory,
  stateOnly: boolean,
): Promise<Stack & { saved: "all" | "state" | "nothing" }> {
  const { job, spool, signal } = context;
  const stillHere = blueprint.repo ? " The work is still on this runner, for as long as it keeps the workspace." : "";
  // A checkout's whole disk is kept instead. An exposed secret may be in a layer, where the runner cannot look for it.
  const cache = blueprint.repo || blueprint.egress.exposedValues.length > 0 ? undefined : context.layerCache;
  try {
    const result = await saveLayer({ transfer: context, spool, snapshots, cache }, folders, before, stateOnly);
    if (result.saved === (stateOnly ? "state" : "all")) return result;
    const lost = result.saved === "state" ? "this turn's changes to the workspace were" : "this turn was";
    const cap = `${job.limits.session_bytes} bytes (limits.session_bytes)`;
    notify(context, `The session is over its limit of ${cap}, so ${lost} not saved.${stillHere}`);
    return result;
  } catch (error) {
    signal.throwIfAborted();
    notify(context, `This turn could not be saved, so a later one may not remember it: ${messageOf(error)}`);
    return { ...before, saved: "nothing" };
  }
}

/** A checkout that could not be saved stays as it was `before`, but a push has happened all the same. */
function remembered(before: Checkout, saved: Checkout | undefined, newlyPushed: Pushed | undefined): Checkout {
  const pushed = newlyPushed ?? (saved ?? before).pushed;
  const isUnsaved = !saved && (before.pushed?.isUnsaved ?? pushed?.commit !== before.pushed?.commit);
  return { ...(saved ?? before), pushed: pushed && { ...pushed, isUnsaved: isUnsaved || undefined } };
}

/** Nothing may change a file between its being listed and read. A live agent is at rest instead. */
async function halt(container: AgentContainer, turn: Turn): Promise<void> {
  if (turn.failure) await Promise.race([container.interrupt(), sleep(INTERRUPT_WITHIN_MS, undefined, { ref: false })]);
  if (!turn.isLive) await container.stopProcesses();
}

/** After a turn that finished, or that was stopped with its work to be kept. */
export async function save(
  context: AttemptContext,
  container: AgentContainer,
  workspace: Workspace | undefined,
  before: Memory,
  turn: Turn,
  words: Words,
): Promise<Saved> {
  const { job, spool, signal } = context;
  const { adapter } = container.blueprint;
  const folders = job.session && sessionFolders(container.blueprint);
  const uploads = new Uploads(context);
  const upload = uploads.add.bind(uploads);
  // A finished turn's commit is made now, whatever becomes of the push.
  const pending = turn.failure ? words.proposal : { ...words.proposal, commit_message: undefined };
  const hasProposal = !!folders && Object.values(pending).some(Boolean);

  async function collect(): Promise<{ changes?: Changes; collected: Collected }> {
    if (adapter.artifacts || folders || workspace) await halt(container, turn);
    const how = turn.failure
      ? { alwaysSend: true }
      : { message: commitMessage(words), author: job.requester?.git, isLive: turn.isLive };
    const changes = workspace && (await takeChanges(context, container, workspace, how));
    if (hasProposal && changes?.checkout) await keepProposal(container.sandbox, pending);
    const first = changes?.collected ?? { artifacts: [], rejected: [] };
    first.artifacts.forEach(upload);
    return {
      changes,
      collected: adapter.artifacts
        ? await collectArtifacts(container.sandbox, spool, job.limits, first, upload)
        : first,
    };
  }
  signal.throwIfAborted();
  context.limit(COLLECT_WITHIN_MS, "sandbox_error", "The container did not hand over its files in time.");
  const { changes, collected } = await unlessEnded(collect(), context, container);

  context.limit(
    job.limits.runner_grace_ms,
    "sandbox_error",
    "The run's files and session could not be sent to the gateway.",
  );
  // The layers' commits must stay those that the session's state names.
  const isUnread = changes !== undefined && !changes.checkout;
  const storing =
    folders && Promise.all([storeLayer(context, container, folders, before, isUnread), storePatch(context, changes)]);
  const [stack, patch] = (storing && (await unlessEnded(storing, context, container))) ?? [];
  const files = await uploads.finish(collected.rejected);

  const resume = savedSessionSchema.shape.state.safeParse(turn.state).data;
  const checkout = changes?.checkout;
  const isSaved = stack?.saved === "all";
  const installHash = changes?.installHash ?? workspace?.disk.installed ?? "";
  return {
    files,
    deliverable: changes?.isHeldBack || checkout?.changes?.isAway ? undefined : checkout,
    disk: workspace && { ...workspace.disk, installHash, isSaved },
    session(delivered) {
      if (!stack) return job.session && resume && { state: resume, blobs: [] };
      const memory = {
        turn: turnOf(job),
        layers: stack.layers,
        bytes: stack.bytes,
        topBytes: stack.topBytes,
        resume: stack.saved === "nothing" ? before.resume : resume,
        checkout: workspace && {
          ...remembered(workspace.restored, isSaved ? checkout : undefined, delivered?.pushed),
          hasProposal: (hasProposal && !delivered?.isDone) || undefined,
        },
      };
      return { ...toSaved(memory), patch };
    },
  };
}
