import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import path from "node:path";
import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { configOf, type Harness, shell, startHarness } from "./harness.ts";

const SUMS = "find . -type f -name 'part*' | sort | xargs cksum | cksum";
const FILL = "mkdir a; head -c 3M /dev/urandom | split -b 100000 - a/part; chmod 400 a/part*";
const AGENTS = [
  shell("keeper", { workspace: {} }),
  shell("other", { workspace: {} }),
  shell("trusted", { workspace: {}, secrets: { OPEN: { from_env: "OPEN", expose: true } } }),
];
const OPTIONS = { env: { OPEN: "made-up-exposed-value" } };

let harness: Harness;
let downloads: string[] = [];

beforeAll(async () => {
  harness = await startHarness(configOf(AGENTS), OPTIONS);
  harness.gateway.faults.delay = ({ method, url }) => {
    if (method === "GET" && url!.includes("/blobs/")) downloads.push(path.basename(url!));
    return undefined;
  };
});
afterAll(() => harness.stop());
beforeEach(async () => {
  await harness.runner.workspaces.clear();
  downloads = [];
});

function copies({ runner } = harness) {
  const folder = path.join(runner.stateDir, "spool/layers");
  return existsSync(folder) ? readdirSync(folder).map((name) => path.join(folder, name)) : [];
}

/** Two turns, which leave a large layer and a small one over it. `again` is a third that only reads. */
async function twoLayers(agent = "keeper", { gateway } = harness) {
  const key = randomUUID();
  const first = await gateway.run(agent, { message: FILL, session: { key } });
  const change = `rm a/partaa; echo new >a/part-new; ${SUMS}`;
  const { text, session } = await gateway.run(agent, { message: change, session: { key, saved: first.session } });
  const layers = session!.blobs!;
  expect(layers).toHaveLength(2);
  async function again(as = { agent, key }) {
    downloads = [];
    const third = await gateway.run(as.agent, { message: SUMS, session: { key: as.key, saved: session } });
    expect([third.error, third.text]).toEqual([undefined, text]);
    expect(third.session!.blobs, "nothing counts as changed").toEqual(layers);
    return downloads.toSorted();
  }
  return { key, layers: layers.toSorted(), again };
}

test("a session whose download breaks off, wherever it does, is restored whole", async () => {
  const { gateway, runner } = harness;
  const first = await gateway.run("keeper", { message: `${FILL}; ${SUMS}`, session: { key: "s" } });
  await runner.workspaces.clear();
  gateway.faults.cutsAfter = [1, 70_000, 1_500_000, 3_100_000];
  const second = await gateway.run("keeper", { message: SUMS, session: { key: "s", saved: first.session } });
  expect([second.error, second.text, gateway.faults.cutsAfter]).toEqual([undefined, first.text, []]);
  expect(second.session!.blobs, "and nothing counts as changed").toEqual(first.session!.blobs);
});

test("a stored layer that is cut short fails the run, even where the cut falls between two files", async () => {
  const { gateway, runner } = harness;
  // The zeros look like an archive's end, and the long name gets a header of its own.
  const message = `head -c 2048 /dev/zero >a; head -c 2048 /dev/zero >${"b".repeat(200)}`;
  const { session } = await gateway.run("keeper", { message, session: { key: "cut" } });
  await runner.workspaces.clear();
  const [id] = session!.blobs!;
  const whole = gateway.blobs.get(id)!;
  const tar = zstdDecompressSync(whole);
  const atEachBlock = Array.from({ length: tar.length / 512 }, (_, n) => zstdCompressSync(tar.subarray(0, n * 512)));
  const restore = (layer: Buffer) => {
    gateway.blobs.set(id, layer);
    return gateway.run("keeper", { message: "ls | grep -c '^[ab]'", session: { key: "cut", saved: session } });
  };
  for (const layer of [whole.subarray(0, 0), whole.subarray(0, 20), ...atEachBlock])
    expect((await restore(layer)).error?.message).toContain("could not be restored");
  expect((await restore(whole)).text).toBe("2");
});

test("the runner that saved a session downloads none of it, and only its owner can read the copies", async () => {
  expect(await (await twoLayers()).again()).toEqual([]);
  expect(copies()).toHaveLength(2);
  expect(statSync(path.dirname(copies()[0])).mode & 0o077).toBe(0);
});

test("a further small turn takes the small layer's place", async () => {
  const { gateway } = harness;
  const turn = (message: string, saved?: object) => gateway.run("keeper", { message, session: { key: "m", saved } });
  let { session } = await turn(FILL);
  const [base] = session!.blobs!;
  for (const name of ["x", "y", "z"]) ({ session } = await turn(`echo ${name} >${name}`, session));
  expect(session!.blobs).toEqual([base, expect.any(String)]);
  expect((await turn("cat x y z", session)).text).toBe("x\ny\nz");
});

test("another session or agent that names the same layers must ask the gateway for them", async () => {
  const { key, layers, again } = await twoLayers();
  expect(await again({ agent: "keeper", key: "another" })).toEqual(layers);
  expect(await again({ agent: "other", key })).toEqual(layers);
});

const overwrite = (file: string) => writeFileSync(file, Buffer.alloc(statSync(file).size, 1));
function changeByte(file: string) {
  const bytes = readFileSync(file);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(file, bytes);
}
const halve = (file: string) => truncateSync(file, statSync(file).size >> 1);

test.each([
  ["gone", (file: string) => rmSync(file)],
  ["overwritten", overwrite],
  ["wrong by one bit", changeByte],
  ["cut short", halve],
  ["emptied", (file: string) => truncateSync(file)],
])("a copy that is %s is downloaded instead, and the layers keep their order", async (_, damage) => {
  for (const which of [0, 1]) {
    await harness.runner.workspaces.clear();
    const { again } = await twoLayers();
    damage(copies().toSorted((a, b) => statSync(a).size - statSync(b).size)[which]);
    expect(await again()).toHaveLength(1);
    expect(copies()).toHaveLength(1);
  }
});

test("no copy is kept for an agent with an exposed secret", async () => {
  const { layers, again } = await twoLayers("trusted");
  expect([await again(), copies()]).toEqual([layers, []]);
});

test("clearing workspaces removes the copies that the filter covers", async () => {
  const { workspaces } = harness.runner;
  const [kept, cleared] = [await twoLayers("keeper"), await twoLayers("other")];
  await workspaces.clear({ kind: "prepared" });
  await workspaces.clear({ repo: "https://example.com/a.git" });
  expect(copies()).toHaveLength(4);
  await workspaces.clear({ agent: "other" });
  expect([await kept.again(), await cleared.again()]).toEqual([[], cleared.layers]);
});

test("the list of workspaces says how much the copies take", async () => {
  const { workspaces } = harness.runner;
  expect((await workspaces.list()).layers_mb).toBe(0);
  await twoLayers();
  const bytes = copies().reduce((sum, file) => sum + statSync(file).size, 0);
  expect(bytes).toBeGreaterThan(2 ** 20);
  expect(await workspaces.list()).toMatchObject({ used_mb: 0, layers_mb: Math.ceil(bytes / 2 ** 20) });
});

test("no copy outlasts its runner, or a reload that leaves no room", async () => {
  const own = await startHarness(configOf(AGENTS), OPTIONS);
  onTestFinished(own.stop);
  await twoLayers("keeper", own);
  await own.runner.reload(configOf(AGENTS, { cache_mb: 0 }));
  await (await twoLayers("keeper", own)).again();
  expect(copies(own)).toEqual([]);

  await own.runner.reload(configOf(AGENTS));
  await twoLayers("keeper", own);
  expect(copies(own)).toHaveLength(2);
  await own.runner.drain();
  expect(copies(own)).toEqual([]);
});
