/** What surrounds an agent's turn: its session and workspace put in place before it, and carried on after it. */
import { posix } from "node:path";
import { messageOf } from "#protocol/errors.ts";
import { type SavedSession, savedSessionSchema } from "#protocol/job.ts";
import { PATHS } from "#protocol/shim.ts";
import { SessionGone, type SessionState, type TurnResult } from "../adapters/adapter.ts";
import type { Collected } from "../attempt/artifacts.ts";
import { GUIDE_ORIGINAL, guidePathOf } from "../workspace/guide.ts";
import { notify, type Site } from "../workspace/site.ts";
import { Workspace } from "../workspace/workspace.ts";
import { type Kept, type LayerContext, restoreLayers, saveLayer } from "./layers.ts";
import { outlivesTurn } from "./live.ts";
import { type Memory, recall, toSaved, turnOf } from "./memory.ts";

export class Continuity {
  readonly #site: Site;
  readonly #layers: LayerContext;
  readonly #memory: Memory;
  readonly #workspace: Workspace;
  /** Undefined where nothing outlasts the run, so that a plain command pays nothing for being in a conversation. */
  readonly #kept: Kept | undefined;
  #resume: SessionState | undefined;

  constructor(site: Site) {
    const { transfer, spool, container } = site;
    const { agent, adapter } = container.blueprint;
    this.#site = site;
    this.#layers = { transfer, spool, snapshots: container.snapshots };
    this.#memory = recall(transfer.job);
    this.#resume = this.#memory.resume;
    this.#workspace = new Workspace(site, this.#memory.checkout);
    const folders = adapter.traits?.(agent).stateFolders;
    if (!transfer.job.session || !(folders ?? agent.workspace ?? agent.lifetime === "session")) return;
    this.#kept = {
      state: (folders ?? []).map((folder) => posix.resolve(PATHS.home, folder)),
      workspace: [this.#workspace.savedFolder],
      guide: { path: guidePathOf(container.blueprint), original: GUIDE_ORIGINAL },
    };
  }

  async restore(): Promise<void> {
    const { container } = this.#site;
    if (container.hasServed) return container.snapshots.empty([PATHS.inputs, PATHS.artifacts]);
    if (this.#kept && this.#memory.layers.length > 0) {
      await container.vacate(this.#kept.state);
      await restoreLayers(this.#layers, this.#kept, this.#memory.layers);
    }
    await this.#workspace.prepare();
  }

  async converse(turn: (resume: SessionState | undefined) => Promise<TurnResult>): Promise<TurnResult> {
    try {
      return await turn(this.#resume);
    } catch (error) {
      if (!(error instanceof SessionGone) || !this.#resume) throw error;
      this.#resume = undefined;
      await this.#site.container.stopProcesses();
      notify(this.#site, "The agent no longer knows this session, so it started afresh. Its files were kept.");
      return turn(undefined);
    }
  }

  /** Gives the files that the workspace adds to the reply. */
  async capture(reply: string): Promise<Collected> {
    const { container, transfer } = this.#site;
    // Nothing may change a file between its being listed and read. A live agent is at rest instead.
    const takesFiles = container.blueprint.adapter.artifacts || this.#kept || this.#workspace.checkout;
    if (takesFiles && !outlivesTurn(container, transfer.job)) await container.stopProcesses();
    return this.#workspace.capture(reply);
  }

  /** The reply is worth having even if the session cannot move on, so a failure here is only a notice. */
  async finish(reply: string, state: SessionState | undefined): Promise<SavedSession | undefined> {
    const { job, signal } = this.#site.transfer;
    await this.#workspace.publish(reply);
    const resume = savedSessionSchema.shape.state.safeParse(state).data ?? this.#resume;
    if (!this.#kept) return job.session && resume && { state: resume, blobs: [] };

    const before = this.#memory;
    const { saved, layers, bytes } = await saveLayer(this.#layers, this.#kept, before).catch((error: unknown) => {
      signal.throwIfAborted();
      notify(this.#site, `This turn could not be saved, so a later one may not remember it: ${messageOf(error)}`);
      return { ...before, saved: "failed" as const };
    });
    if (saved === "state" || saved === "nothing") {
      const lost = saved === "state" ? "this turn's changes to the workspace were" : "this turn was";
      const cap = `${job.limits.session_bytes} bytes (limits.session_bytes)`;
      notify(this.#site, `The session is over its limit of ${cap}, so ${lost} not saved.`);
    }
    return toSaved({
      turn: turnOf(job),
      layers,
      bytes,
      resume: saved === "all" || saved === "state" ? resume : before.resume,
      checkout: saved === "all" ? this.#workspace.checkout : this.#workspace.withoutThisTurn(),
    });
  }
}
