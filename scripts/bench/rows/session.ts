/** A turn that changes one file in a workspace, which is saved after every turn. */
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { zstdCompressSync } from "node:zlib";
import { callRunner } from "#runner/control.ts";
import { inTurn, longRounds, millisecondsFor, settled, shortRounds, type Side } from "../measure.ts";
import { archiveOf, millisecondsToUntar, millisecondsToUntarInside } from "../peers/attached.ts";
import { millisecondsIntoNode, withFloorWorker } from "../peers/floors.ts";
import type { Bench, Result, Row } from "../row.ts";

const FILES_A_MIB = 10;
const FILE_BYTES = 104_858;
const MEBIBYTES = 50;

/** Each agent runs its message as a script. One keeps its container between turns, and the other is restored. */
export const SESSION_CONFIG = `
  limits = { session_bytes = 1073741824 }
  agents = [
    { id = "live", kind = "cli", command = "sh", lifetime = "session", limits = { memory_mb = 1024, disk_mb = 1024 } },
    { id = "restored", kind = "cli", command = "sh", workspace = {} },
  ]`;

/** Fills a session's workspace with bytes that do not compress, in files of about 100 KiB. */
export async function turnsWith(bench: Bench, agent: string, mebibytes: number, name = ""): Promise<Side> {
  const files = mebibytes * FILES_A_MIB;
  let lastRun = "";
  const turn = async (script: string, expected: string): Promise<void> => {
    const session = `${agent}-${mebibytes}${name}`;
    const run = await bench.client.createRun({ agent, session, message: script, wait: true });
    assert.equal(run.text, expected, run.error?.message);
    lastRun = run.id;
  };
  // A turn that could not be saved still succeeds, and sooner.
  const checkSaved = async (): Promise<void> => {
    for await (const event of bench.client.events(lastRun))
      assert.ok(event.type !== "status" || !event.notice, JSON.stringify(event));
  };
  await turn(
    `head -c ${mebibytes}M /dev/urandom | split -a 4 -b ${FILE_BYTES} - part; ls | grep ^part | wc -l`,
    String(files),
  );
  const last = files > 0 ? "test -s partaaaa &&" : "";
  const measure = async (round: number): Promise<number> => {
    await settled(bench, 2, 2);
    const ms = await millisecondsFor(() => turn(`${last} echo ${round} >>notes && wc -l <notes`, String(round + 1)));
    await checkSaved();
    return ms;
  };
  return { label: `a ${agent} session with ${mebibytes} MiB in ${files} files`, measure };
}

/** As on another runner than the one that saved the session. */
function withoutCopies({ stateDir }: Bench, turns: Side): Side {
  const measure = async (round: number): Promise<number> => {
    await callRunner(stateDir, "workspaces.clear", {});
    return turns.measure(round);
  };
  return { label: "the same, with every layer downloaded", measure };
}

async function measure(bench: Bench, floorUrl: string, floorFolder: string): Promise<Result[]> {
  const sidesOf = async (agent: string): Promise<[Side, Side]> => [
    await turnsWith(bench, agent, MEBIBYTES),
    await turnsWith(bench, agent, 0),
  ];
  const live = await inTurn(shortRounds(bench), "ms", ...(await sidesOf("live")));

  const files = MEBIBYTES * FILES_A_MIB;
  const archive = await archiveOf(Array.from({ length: files }, () => randomBytes(FILE_BYTES)));
  const bare = (label: string, time: () => Promise<number>): Side => ({
    label,
    measure: () => settled(bench, 2, 2).then(time),
  });
  const sent = bare("tar -x of the same, from a running container's stdin", () => millisecondsToUntar(archive));
  const inside = bare("tar -x of an archive that is there already", () => millisecondsToUntarInside(files, FILE_BYTES));
  const layer = zstdCompressSync(archive);
  await writeFile(path.join(floorFolder, "layer"), layer);
  const floor = bare("the floor: downloaded, and decompressed by Node into one file", () =>
    millisecondsIntoNode(floorUrl, layer.length),
  );
  const [full, empty] = await sidesOf("restored");
  const restored = await inTurn(longRounds(bench), "ms", full, sent, inside, empty);
  const moved = withoutCopies(bench, await turnsWith(bench, "restored", MEBIBYTES, "-moved"));
  const downloaded = await inTurn(longRounds(bench), "ms", moved, sent, floor);
  return [
    { ...live, target: { atMost: 1.5 } },
    { ...restored, target: { atMost: 3 } },
    { ...downloaded, target: { atMost: 3 } },
  ];
}

export const session: Row = {
  name: "session",
  run: (withBench) =>
    withFloorWorker((url, folder) => withBench({ config: SESSION_CONFIG }, (bench) => measure(bench, url, folder))),
};
