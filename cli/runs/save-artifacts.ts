/** Writes a run's files into one folder. Their names come from an agent, and are trusted no more than it is. */
import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { lstat, mkdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import type { SallyportClient } from "#client/client.ts";
import type { Artifact } from "#protocol/run.ts";

/** Makes the folders on the way one at a time, so that a link among them is seen before it is followed. */
async function placeFor(name: string, dir: string): Promise<string> {
  const parts = name.split("/");
  if (parts.some((part) => ["", ".", ".."].includes(part) || /[\\\p{Cc}]/u.test(part))) {
    throw new Error("its name does not stay inside the folder");
  }
  if (parts.some((part) => part.toLowerCase() === ".git")) throw new Error("git would obey what is in .git");
  await mkdir(dir, { recursive: true });
  let folder = dir;
  for (const part of parts.slice(0, -1)) {
    folder = path.join(folder, part);
    const found = await lstat(folder).catch(() => undefined);
    if (!found) await mkdir(folder);
    else if (!found.isDirectory()) throw new Error(`${folder} is a link or a file, not a folder`);
  }
  return path.join(dir, ...parts);
}

/** Returns the file's path. It appears whole and checked, or not at all. */
export async function saveArtifact(client: SallyportClient, artifact: Artifact, dir: string): Promise<string> {
  const file = await placeFor(artifact.name, dir);
  const draft = path.join(path.dirname(file), `.${randomUUID()}.part`);
  const hash = createHash("sha256");
  async function* checked(body: AsyncIterable<Uint8Array> | null): AsyncGenerator<Uint8Array> {
    let size = 0;
    for await (const chunk of body ?? []) {
      size += chunk.length;
      if (size > artifact.size) throw new Error("it is longer than the run says");
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest("hex") !== artifact.sha256) throw new Error("its checksum is not the one that the run gives");
  }
  try {
    await pipeline(checked((await client.download(artifact)).body), createWriteStream(draft, { flags: "wx" }));
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
  return file;
}
