/** Follows a run to its end, shows how it went, and fetches its files. */
import type { SallyportClient } from "#client/client.ts";
import { messageOf } from "#protocol/errors.ts";
import type { Run } from "#protocol/run.ts";
import { EXIT } from "../terminal/failure.ts";
import { byteSize, columns, note, oneLine, printJson } from "../terminal/output.ts";
import { saveArtifact } from "./save-artifacts.ts";
import { transcriptPrinter } from "./transcript.ts";

export interface WatchOptions {
  json?: boolean;
  verbose?: boolean;
  /** The folder to save the files in. Without one, their links are shown. */
  out?: string;
}

/** Says whether every file was saved. One that cannot be does not hold back the rest. */
export async function deliverFiles(client: SallyportClient, run: Run, options: WatchOptions): Promise<boolean> {
  const rows: string[][] = [];
  for (const artifact of run.artifacts) {
    const facts = [artifact.type, byteSize(artifact.size)];
    try {
      if (options.out === undefined) rows.push([artifact.name, ...facts, artifact.url]);
      else rows.push([await saveArtifact(client, artifact, options.out), ...facts]);
    } catch (error) {
      note(oneLine(`error: ${artifact.name} was not saved: ${messageOf(error)}`));
    }
  }
  if (rows.length > 0 && !options.json) note(`\n${columns(rows, "  ")}`);
  for (const { name, reason } of run.rejected_artifacts) note(oneLine(`warning: ${name} was left out: ${reason}`));
  return rows.length === run.artifacts.length;
}

export function noteError({ error }: Run): void {
  if (error) note(`error: ${error.message} (${error.code})${error.hint ? `\n${error.hint}` : ""}`);
}

/** Returns the exit code. */
export async function watchRun(client: SallyportClient, id: string, options: WatchOptions): Promise<number> {
  const show = transcriptPrinter(options.verbose === true);
  for await (const event of client.events(id)) if (!options.json) show(event);
  const run = await client.getRun(id);
  const saved = await deliverFiles(client, run, options);
  if (options.json) printJson(run);
  noteError(run);
  if (run.status === "cancelled") return EXIT.cancelled;
  return run.status === "succeeded" && saved ? 0 : EXIT.failed;
}
