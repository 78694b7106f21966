/** Takes what a turn has made out of its container and stores it at the gateway: the patch, the files and the session. */
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { messageOf } from "#protocol/errors.ts";
import { type Outcome, PATCH_NAME, type SavedSession, savedSessionSchema } from "#protocol/job.ts";
import type { AgentContainer } from "../../agents/agent-container.ts";
import type { KeptDisk } from "../../agents/lease.ts";
import { type Collected, collectArtifacts, type SpooledArtifact } from "../../files/artifacts.ts";
import { Uploads } from "../../files/transfers.ts";
import { sessionFolders } from "../../sessions/folders.ts";
import { saveLayer, type SessionFolders } from "../../sessions/layers.ts";
import { type Memory, toSaved, turnOf } from "../../sessions/memory.ts";
import { capture, type Captured, PATCH_FILE } from "../../workspace/capture.ts";
import { titleOf } from "../../workspace/push.ts";
import { notify, ScriptFailure } from "../../workspace/shell.ts";
import type { Checkout, Pushed } from "../../workspace/state.ts";
import type { AttemptContext } from "../context.ts";
import { unlessEnded } from "../outcome.ts";
import type { Workspace } from "./prepare-workspace.ts";
import type { Turn } from "./run-turn.ts";

const COLLECT_WITHIN_MS = 120_000;
/** How long a stopped program has to write down its session and exit, before it is killed. */
const INTERRUPT_WITHIN_MS = 2000;

type Files = Pick<Outcome, "artifacts" | "rejected_artifacts">;

export interface Saved {
  files: Files;
  /** As the turn left it. Absent where there is none, or it could not be read. */
  checkout?: Checkout;
  /** Set if the container's disk can serve the session's next turn. */
  disk?: KeptDisk;
  /** What the gateway is to keep of the session, given what has been pushed since. */
  session(pushed: Pushed | undefined): SavedSession | undefined;
}

/** A checkout's changes, and its patch as a file of the run's. */
interface Changes extends Partial<Captured> {
  /** Null if there are no changes. Undefined if it was not needed, or could not be had. */
  patch?: SpooledArtifact | null;
  collected: Collected;
}

/** The patch holds all of the session's changes. It is sent by a turn that altered them, and by one that was stopped. */
async function takeChanges(
  context: AttemptContext,
  container: AgentContainer,
  { config, checkout: before }: Workspace,
  { message, isLive = false, alwaysSend = false }: { message?: string; isLive?: boolean; alwaysSend?: boolean },
): Promise<Changes> {
  const { job, spool, emit } = context;
  const changes: Changes = { collected: { artifacts: [], rejected: [] } };
  const { sandbox } = container;
  // A sparse checkout may have to fetch the old content of a file that the patch changes.
  const egress = container.blueprint.egress.open({ emit, gitOnly: true });
  container.open(egress);
  try {
    const { checkout, editedSubmodules } = Object.assign(
      changes,
      await capture({ sandbox, emit }, config, before, { message, isLive }),
    );
    if (editedSubmodules.length > 0) {
      notify(context, `Edits inside a submodule are neither in the patch nor pushed: ${editedSubmodules.join(", ")}`);
    }
    const isNew = checkout.changes?.tree !== before.changes?.tree || checkout.commit !== before.commit;
    const isSent = isNew || alwaysSend;
    if (!isSent && job.session?.saved?.patch !== undefined) return changes;

    const size = (await sandbox.list(PATCH_FILE, 1)).entries[0]?.size;
    if (!size) return { ...changes, patch: null };
    const sendable = Math.min(job.limits.file_bytes, job.limits.total_file_bytes);
    if (size <= Math.max(sendable, job.limits.session_bytes)) {
      const { start: _, ...file } = await spool.add(await sandbox.readFile(PATCH_FILE), size);
      changes.patch = { ...file, name: PATCH_NAME, type: "text/x-diff" };
    }
    if (isSent && size > sendable) throw new Error(`it is larger than the limit of ${sendable} bytes for a file`);
    if (isSent && changes.patch) changes.collected.artifacts.push(changes.patch);
  } catch (error) {
    if (error instanceof ScriptFailure)
      notify(context, `This turn's changes could not be kept: ${error.message.slice(-500)}`);
    changes.collected.rejected.push({ name: PATCH_NAME, reason: messageOf(error) });
  } finally {
    await egress.close();
  }
  return changes;
}

/** A copy of the patch that lasts as long as the session, for `!diff`. */
async function storePatch(
  { gateway, job, signal }: AttemptContext,
  changes: Changes | undefined,
): Promise<SavedSession["patch"]> {
  if (!changes) return undefined;
  const { patch, collected } = changes;
  if (patch === null) return null;
  if (!patch) return collected.rejected.length > 0 ? undefined : job.session?.saved?.patch;
  const { name, type, size, sha256 } = patch;
  const stored = await gateway.upload(job, "blobs/1", patch, signal).catch(() => undefined);
  const blob = z.object({ id: z.string() }).safeParse(stored).data?.id;
  return blob === undefined ? undefined : { name, type, size, sha256, blob };
}

/** The reply is worth having even if the session cannot move on, so a failure here is only a notice. */
async function storeLayer(
  context: AttemptContext,
  { snapshots, blueprint }: AgentContainer,
  folders: SessionFolders,
  before: Memory,
): Promise<Pick<Memory, "layers" | "bytes"> & { saved: "all" | "state" | "nothing" }> {
  const { job, spool, signal } = context;
  const stillHere = blueprint.repo ? " The work is still on this runner, for as long as it keeps the workspace." : "";
  try {
    const result = await saveLayer({ transfer: context, spool, snapshots }, folders, before);
    if (result.saved === "all") return result;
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
): Promise<Saved> {
  const { job, spool, signal } = context;
  const { adapter } = container.blueprint;
  const folders = job.session && sessionFolders(container.blueprint);
  const uploads = new Uploads(context);
  const upload = uploads.add.bind(uploads);

  async function collect(): Promise<{ changes?: Changes; collected: Collected }> {
    if (adapter.artifacts || folders || workspace) await halt(container, turn);
    const how = turn.failure ? { alwaysSend: true } : { message: titleOf(turn.text), isLive: turn.isLive };
    const changes = workspace && (await takeChanges(context, container, workspace, how));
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
  const storing =
    folders && Promise.all([storeLayer(context, container, folders, before), storePatch(context, changes)]);
  const [stack, patch] = (storing && (await unlessEnded(storing, context, container))) ?? [];
  const files = await uploads.finish(collected.rejected);

  const resume = savedSessionSchema.shape.state.safeParse(turn.state).data;
  const checkout = changes?.checkout;
  const installHash = changes?.installHash;
  return {
    files,
    checkout,
    disk:
      workspace && installHash !== undefined
        ? { ...workspace.disk, installHash, isSaved: stack?.saved === "all" }
        : undefined,
    session(pushed) {
      if (!stack) return job.session && resume && { state: resume, blobs: [] };
      // What did not fit stays as it was, but a push has happened all the same.
      const kept = (stack.saved === "all" && checkout) || workspace?.checkout;
      const memory = {
        turn: turnOf(job),
        layers: stack.layers,
        bytes: stack.bytes,
        resume: stack.saved === "nothing" ? before.resume : resume,
        checkout: kept && { ...kept, pushed: pushed ?? kept.pushed },
      };
      return { ...toSaved(memory), patch };
    },
  };
}

/** After a crash the session stays as it was, and only the patch is taken, from a new container on the same disk. */
export async function rescuePatch(
  context: AttemptContext,
  reopen: () => Promise<AgentContainer>,
  workspace: Workspace,
): Promise<Files | undefined> {
  const rescue = async (): Promise<Files> => {
    const { collected } = await takeChanges(context, await reopen(), workspace, {});
    const uploads = new Uploads(context);
    for (const patch of collected.artifacts) uploads.add(patch);
    return uploads.finish(collected.rejected);
  };
  context.limit(COLLECT_WITHIN_MS, "sandbox_error", "The container did not hand over its files in time.");
  return unlessEnded(rescue(), context).catch(() => undefined);
}
