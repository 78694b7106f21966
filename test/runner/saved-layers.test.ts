/** The runner's saving and restoring against the shim's own code, which here works on a folder of this machine. */
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { duplexPair, Readable } from "node:stream";
import { buffer, json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import * as fc from "fast-check";
import { extract } from "tar-stream";
import { afterAll, beforeEach, expect, test, vi } from "vitest";
import { serve } from "#containers/shim/serve.ts";
import { forgetLayers } from "#containers/shim/snapshots/saved.ts";
import { Multiplexer } from "#multiplexer/multiplexer.ts";
import { Spool } from "#runner/files/spool.ts";
import { ShimSession } from "#runner/sandbox/shim-session.ts";
import { restoreLayers, saveLayer, type Stack } from "#runner/sessions/layers.ts";
import { Snapshots } from "#runner/sessions/snapshots.ts";
import { fuzzing } from "#test/support/mutations.ts";

const KIB = 1024;
const root = fs.mkdtempSync(path.join(tmpdir(), "sallyport-layers-"));
const [state, workspace] = [path.join(root, "state"), path.join(root, "workspace")];
const FOLDERS = { state: [state], workspace: [workspace], guide: { path: "", original: "" } };
const spool = new Spool(path.join(root, "spool"));
afterAll(() => fs.rmSync(root, { recursive: true }));

const blobs: Buffer[] = [];
let cap: number;
let snapshots: Snapshots;
let stack: Stack;

const gateway = {
  upload: async (_job, _path, file) => ({ id: String(blobs.push(await buffer(file.open())) - 1) }),
  download: (_job, name, use) => use(Readable.from([blobs[Number(path.basename(name))]])),
};

/** Every copy has all of its layer's files and lacks the end, so each layer is unpacked twice. */
const damagedCopies = {
  has: () => true,
  async read(_job, id, use) {
    const copy = zstdCompressSync(zstdDecompressSync(blobs[id]).subarray(0, -1024));
    await expect(use(Readable.from([copy]))).rejects.toThrow("cut short");
    return false;
  },
};

/** Every copy fails once the shim has had all of it. */
const lateFailures = {
  has: () => true,
  read: (_job, id, use) => use(Readable.from([blobs[id]])).then(() => false),
};

function context(cache?: object) {
  const transfer = { gateway, job: { limits: { session_bytes: cap } }, signal: new AbortController().signal };
  return { transfer, spool, snapshots, cache };
}

/** A shim that knows nothing, on the files that are there. */
function newShim() {
  const [ours, theirs] = duplexPair();
  const shim = new Multiplexer(theirs, { onViolation: expect.unreachable, onOpen: serve });
  theirs.on("data", (chunk) => shim.receive(chunk));
  snapshots = new Snapshots(new ShimSession(ours));
  forgetLayers();
}

async function restore({ layers }: Stack = stack, cache?: object) {
  newShim();
  for (const folder of [state, workspace]) {
    fs.rmSync(folder, { recursive: true, force: true });
    fs.mkdirSync(folder);
  }
  if (layers.length > 0) await restoreLayers(context(cache), FOLDERS, layers);
}

async function save(stateOnly = false) {
  // The shim saves a file that was written just now with the next turn as well, which would hide what a merge leaves out.
  await sleep(12);
  const { saved, ...next } = await saveLayer(context(), FOLDERS, stack, stateOnly);
  stack = next;
  return saved;
}

async function newSession() {
  blobs.length = 0;
  cap = 100 * KIB * KIB;
  await restore((stack = { layers: [], bytes: 0 }));
}
beforeEach(newSession);

/** Each file's mode with its content, its link's target or what it holds. */
function contentsOf(file: string) {
  const stats = fs.lstatSync(file);
  if (stats.isSymbolicLink()) return `-> ${fs.readlinkSync(file)}`;
  if (stats.isFile()) return `${stats.mode} ${fs.readFileSync(file, "hex")}`;
  return Object.fromEntries(fs.readdirSync(file).map((name) => [name, contentsOf(path.join(file, name))]));
}

const at = (name: string) => path.join(workspace, name);
const write = (name: string, bytes: number) => fs.writeFileSync(at(name), randomBytes(bytes));

test.each([
  ["in one container", () => {}],
  ["each in a new container", restore],
  ["each after a restore that was repeated", () => restore(stack, lateFailures)],
])("small turns %s share a layer, which leaves the large one under it alone", async (_, between) => {
  write("large", 300 * KIB);
  write("removed", 100);
  await save();
  const [base] = stack.layers;
  for (let turn = 0; turn < 10; turn++) {
    await between();
    fs.rmSync(at("removed"), { force: true });
    write(`note-${turn}`, 100);
    await save();
  }
  expect(stack.layers).toEqual([base, expect.any(String)]);
  expect(blobs.at(-1)!.length).toBeLessThan(2 * KIB);
  await restore();
  expect(fs.readdirSync(workspace)).toHaveLength(11);
});

test("a file that every turn rewrites is stored once, and counts once towards the cap", async () => {
  write("large", 1000 * KIB);
  await save();
  const [base] = stack.layers;
  cap = 1500 * KIB;
  for (let turn = 0; turn < 5; turn++) {
    write("transcript", (300 + turn) * KIB);
    expect(await save()).toBe("all");
  }
  expect(stack.layers).toEqual([base, expect.any(String)]);
  expect(stack.bytes).toBeGreaterThanOrEqual(blobs[0].length + blobs.at(-1)!.length);
  expect(stack.bytes).toBeLessThan(1320 * KIB);
});

test("turns that take back one another's files leave no pile of empty layers", async () => {
  write("large", 300 * KIB);
  for (let turn = 0; turn < 6; turn++) {
    if (turn % 2) write("note", 100);
    else fs.rmSync(at("note"), { force: true });
    await save();
    await restore();
  }
  expect(stack.layers).toHaveLength(2);
});

test("a layer with files of a folder that the config has dropped is left in place", async () => {
  fs.writeFileSync(path.join(state, "memory"), "kept");
  await save();
  newShim();
  const without = { ...FOLDERS, state: [] };
  await restoreLayers(context(), without, stack.layers);
  write("note", 100);
  await restore(await saveLayer(context(), without, stack, false));
  expect([fs.readdirSync(state), fs.readdirSync(workspace)]).toEqual([["memory"], ["note"]]);
});

test("a file that is away just while its layer is merged is saved by the next turn", async () => {
  fs.mkdirSync(at("folder"));
  write("folder/file", 100);
  await save();
  write("note", 100);
  const pack = snapshots.pack.bind(snapshots);
  vi.spyOn(snapshots, "pack").mockImplementationOnce((merge) => (fs.renameSync(at("folder"), at("away")), pack(merge)));
  await save();
  fs.renameSync(at("away"), at("folder"));
  await save();
  await restore();
  expect(fs.readdirSync(at("folder"))).toEqual(["file"]);
});

test("a layer whose size an earlier release did not record is left in place", async () => {
  write("old", 100);
  await save();
  stack = { layers: stack.layers, bytes: stack.bytes };
  write("new", 100);
  await save();
  expect(stack.layers).toHaveLength(2);
});

test("layers that cannot be merged are folded into one, before there are more than a session may have", async () => {
  const counts = [];
  for (let turn = 0; turn < 50; turn++) {
    await snapshots.adopt({ roots: [state, workspace], guide: FOLDERS.guide });
    write(`note-${turn}`, 100);
    await save();
    counts.push(stack.layers.length);
  }
  expect(counts.slice(-3)).toEqual([48, 1, 2]);
  await restore();
  expect(fs.readdirSync(workspace)).toHaveLength(50);
});

// Earlier releases remove whatever a layer names, and here that would be `real/file`.
test.each([undefined, damagedCopies])(
  "a merged layer removes only what the layers under it hold (%#)",
  async (cache) => {
    fs.mkdirSync(at("real"));
    write("real/file", 300 * KIB);
    write("old", 100);
    fs.symlinkSync("real", at("name"));
    await save();
    for (const name of ["name", "old"]) fs.rmSync(at(name));
    fs.mkdirSync(at("name"));
    write("name/file", 100);
    await save();
    await restore(stack, cache);
    fs.rmSync(at("name/file"));
    await save();
    const { value: removed } = await extract()
      .end(zstdDecompressSync(blobs.at(-1)!))
      [Symbol.asyncIterator]()
      .next();
    expect([stack.layers.length, await json(removed)]).toEqual([2, [at("old")]]);
  },
);

test("a layer that is unpacked twice removes nothing through a link that it made the first time", async () => {
  for (const folder of ["real", "name"]) {
    fs.mkdirSync(at(folder));
    write(`${folder}/file`, 300 * KIB);
  }
  await save();
  fs.rmSync(at("name"), { recursive: true });
  fs.symlinkSync("real", at("name"));
  await save();
  await restore(stack, damagedCopies);
  expect(fs.readdirSync(at("real"))).toEqual(["file"]);
});

const letter = fc.constantFrom("a", "b");
const edit = fc.record({
  folder: fc.constantFrom(state, workspace, workspace),
  names: fc.array(letter, { minLength: 1, maxLength: 3 }),
  kind: fc.constantFrom("small", "small", "large", "link", "nothing"),
  word: letter,
});
const RESTORES = { "a download": undefined, "damaged copies": damagedCopies, "late failures": lateFailures };
const turn = fc.record({
  edits: fc.array(edit, { maxLength: 3 }),
  stateOnly: fc.constantFrom(false, false, false, false, true),
  next: fc.constantFrom("the same container", "the same disk", ...Object.keys(RESTORES)),
});

/** Whatever lies on the way to the path becomes a folder. */
function apply({ folder, names, kind, word }) {
  let file = folder;
  for (const name of names) {
    if (!fs.lstatSync(file, { throwIfNoEntry: false })?.isDirectory()) fs.rmSync(file, { force: true });
    fs.mkdirSync(file, { recursive: true });
    file = path.join(file, name);
  }
  fs.rmSync(file, { recursive: true, force: true });
  if (kind === "link") fs.symlinkSync(word, file);
  else if (kind !== "nothing") fs.writeFileSync(file, word.repeat(kind === "large" ? 80 * KIB : 1));
}

test("every turn's layers restore the files as that turn saved them, whatever was merged on the way", async () => {
  let merges = 0;
  const property = fc.asyncProperty(fc.array(edit), fc.array(turn, { minLength: 4 }), async (first, turns) => {
    await newSession();
    first.forEach(apply);
    write("base", 200 * KIB);
    await save();
    const history = [{ stack, files: [state, workspace].map(contentsOf) }];
    for (const { edits, stateOnly, next } of turns) {
      const before = history.at(-1)!;
      edits.forEach(apply);
      expect(await save(stateOnly)).toBe(stateOnly ? "state" : "all");
      history.push({ stack, files: [contentsOf(state), stateOnly ? before.files[1] : contentsOf(workspace)] });
      if (!stack.layers.includes(before.stack.layers.at(-1)!)) merges++;
      if (next in RESTORES) await restore(stack, RESTORES[next]);
      if (next !== "the same disk" || stateOnly) continue;
      newShim();
      await snapshots.adopt({ roots: [state, workspace], guide: FOLDERS.guide });
    }
    for (const { stack, files } of history) {
      await restore(stack);
      expect([state, workspace].map(contentsOf)).toEqual(files);
    }
  });
  await fc.assert(property, fuzzing(40));
  expect(merges).toBeGreaterThan(40);
});
