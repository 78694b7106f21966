/** A container's files as layers, each holding what changed since the one before. To the runner they are only bytes. */
import type { Readable } from "node:stream";
import { z } from "zod";
import type { Survey, SurveyRequest } from "#protocol/shim.ts";
import type { ShimSession } from "../sandbox/shim-session.ts";

const bytes = z.int().nonnegative();
const surveySchema = z.object({ total: bytes, changed: bytes, merged: bytes.optional() });

export class Snapshots {
  /** False while the shim's idea of what has been saved may differ from what the session holds. */
  inStep = true;
  readonly #shim: ShimSession;

  constructor(shim: ShimSession) {
    this.#shim = shim;
  }

  survey(request: SurveyRequest): Promise<Survey> {
    if (request.afresh) this.inStep = false;
    return this.#shim.call("survey", request, surveySchema);
  }

  /** What the last survey found. With `merge`, the layer can take the top one's place. */
  async pack(merge: boolean): Promise<Readable> {
    this.inStep = false;
    const channel = this.#shim.channel("pack", { merge }).end();
    await this.#shim.accepted(channel);
    return channel;
  }

  /** If `layer` fails, this rejects with its error, once the shim has stopped unpacking. */
  async unpack(roots: string[], layer: Readable): Promise<void> {
    const channel = this.#shim.channel("unpack", { roots });
    layer.on("error", () => channel.end()).pipe(channel);
    const refusal = await this.#shim.accepted(channel).then(
      () => undefined,
      (error: unknown) => error as Error,
    );
    const failure = layer.errored ?? refusal;
    channel.destroy();
    layer.destroy();
    if (failure) throw failure;
  }

  /** The container starts on files that the session's layers already hold. */
  async adopt(request: Omit<SurveyRequest, "afresh">): Promise<void> {
    await this.#shim.call("adopt", { ...request, afresh: true }, z.null());
    this.inStep = true;
  }

  async empty(folders: string[], except?: string[]): Promise<void> {
    await this.#shim.call("empty", { folders, except }, z.null());
  }
}
