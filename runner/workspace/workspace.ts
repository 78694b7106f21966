/** The repository that one run works on: cloned before the turn, and its changes taken after it. */
import { repoUrls, type WorkspaceConfig } from "#protocol/config/workspace.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { WorkspaceRequest } from "#protocol/run.ts";
import { PATHS } from "#protocol/shim.ts";
import type { Collected } from "../attempt/artifacts.ts";
import { remoteVariable } from "./access.ts";
import { type Checkout, changesSchema, chooseOrigin, clonedSchema, sameOrigin } from "./checkout.ts";
import { publish, titleOf } from "./publish.ts";
import { CAPTURE, CLONE, PATCH_FILE, SAVED_FOLDER } from "./scripts.ts";
import { notify, type Site } from "./site.ts";
import { runStep, StepFailure } from "./steps.ts";

const PATCH_NAME = "changes.patch";

export class Workspace {
  checkout: Checkout | undefined;
  readonly #site: Site;
  readonly #config: WorkspaceConfig | undefined;
  readonly #origin: WorkspaceRequest | undefined;
  /** What the session had, unless this run has moved on to another repository or ref. */
  readonly #earlier: Checkout | undefined;

  constructor(site: Site, saved: Checkout | undefined) {
    this.#site = site;
    this.#config = site.container.blueprint.agent.workspace;
    const origin = (this.#origin = chooseOrigin(this.#config, site.transfer.job.workspace, saved));
    if (saved && origin && sameOrigin(saved, origin)) this.checkout = this.#earlier = { ...saved, repo: origin.repo };
    else if (saved?.changes && saved.changes.tip !== saved.commit) {
      notify(site, "The repository or ref has changed, so the workspace no longer holds this session's earlier edits.");
    }
  }

  get savedFolder(): string {
    return this.#origin ? SAVED_FOLDER : PATHS.workspace;
  }

  /** For a session whose files could not be saved. A push has happened all the same. */
  withoutThisTurn(): Checkout | undefined {
    return this.checkout && { ...this.checkout, changes: this.#earlier?.changes };
  }

  async prepare(): Promise<void> {
    const config = this.#config;
    if (config && this.#origin) await this.#clone(config, this.#origin);
    if (config?.setup) await this.#setUp(config.setup, config);
  }

  /** The patch holds all of the session's changes, and is sent only by a turn that altered them. */
  async capture(reply: string): Promise<Collected> {
    const { checkout } = this;
    const { container, spool, transfer } = this.#site;
    const nothing = { artifacts: [], rejected: [] };
    if (!checkout) return nothing;
    const { commit, changes: known, pushed } = checkout;
    try {
      const [tree, tip, head, branch] = await runStep(this.#site, {
        script: CAPTURE,
        input: `${titleOf(reply)}\n`,
        variables: {
          commit,
          remote: this.#remoteOf(checkout.repo),
          parent: pushed?.commit ?? commit,
          sparse: this.#config?.sparse[0],
        },
      });
      this.checkout = { ...checkout, changes: changesSchema.parse({ tree, tip, head, branch }) };
      if (tree === known?.tree) return nothing;
      const [listed] = (await container.sandbox.list(PATCH_FILE, 1)).entries;
      const maxBytes = Math.min(transfer.job.limits.file_bytes, transfer.job.limits.total_file_bytes);
      if (!listed?.size) return nothing;
      if (listed.size > maxBytes) throw new Error(`it is larger than the limit of ${maxBytes} bytes for a file`);
      const { size, sha256, open } = await spool.add(await container.sandbox.readFile(PATCH_FILE), maxBytes);
      return { artifacts: [{ name: PATCH_NAME, type: "text/x-diff", size, sha256, open }], rejected: [] };
    } catch (error) {
      if (error instanceof StepFailure) notify(this.#site, `This turn's changes could not be kept: ${error.message}`);
      return { artifacts: [], rejected: [{ name: PATCH_NAME, reason: messageOf(error) }] };
    }
  }

  async publish(reply: string): Promise<void> {
    if (!this.checkout || !this.#config) return;
    this.checkout = { ...this.checkout, pushed: await publish(this.#site, this.#config, this.checkout, reply) };
  }

  #remoteOf(repo: string): string {
    return this.#site.container.blueprint.egress.env[remoteVariable(repoUrls(this.#config), repo)] ?? "";
  }

  async #clone(config: WorkspaceConfig, origin: WorkspaceRequest): Promise<void> {
    const { emit, limit } = this.#site;
    const earlier = this.#earlier;
    const { repo, ref, base } = earlier ?? origin;
    const remote = this.#remoteOf(repo);
    limit(config.setup_timeout_ms, `${repo} was not cloned within workspace.setup_timeout_ms.`);
    emit({ type: "status", message: `Cloning ${repo}` });
    const variables = {
      remote,
      ref,
      base,
      commit: earlier?.commit,
      branch: earlier?.branch,
      tip: earlier?.changes?.tip,
      head: earlier?.changes?.head,
      head_branch: earlier?.changes?.branch,
      depth: config.depth > 0 ? String(config.depth) : "",
      sparse: config.sparse[0],
    };
    const [commit, branch] = await runStep(this.#site, { script: CLONE, args: config.sparse, variables }).catch(
      (error: unknown) => {
        if (!(error instanceof StepFailure)) throw error;
        const hint = "Check the ref, and that `workspace.token_env` names a token that may read the repository.";
        const cause = error.message.replaceAll(remote, repo);
        throw new SallyportError("workspace_error", `${repo} could not be cloned: ${cause}`, hint);
      },
    );
    this.checkout = earlier ?? { repo, ref, base, ...clonedSchema.parse({ commit, branch }) };
  }

  /** Once the agent has changed files, a failure may be its own doing, and only it can put that right. */
  async #setUp(script: string, config: WorkspaceConfig): Promise<void> {
    const site = this.#site;
    site.limit(config.setup_timeout_ms, "workspace.setup did not finish within workspace.setup_timeout_ms.");
    site.emit({ type: "status", message: "Setting up the workspace" });
    await runStep(site, { script, chatty: true }).catch((error: unknown) => {
      if (!(error instanceof StepFailure)) throw error;
      const message = `workspace.setup failed: ${error.message}`;
      if (this.#origin ? this.#earlier : site.transfer.job.session?.saved) notify(site, message);
      else throw new SallyportError("workspace_error", message, "Its output is in the run's transcript.");
    });
  }
}
