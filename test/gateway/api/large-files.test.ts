/** A runner's large uploads lie on the host's disk, and must behave as R2's objects do. */
import { randomBytes } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serveLargeFiles } from "#cli/host/large-files.ts";
import { SHA256_HEADER } from "#protocol/job.ts";
import { type FakeAttempt, FakeRunner, sha256 } from "#test/support/fake-runner.ts";
import { startGateway } from "#test/support/gateway.ts";

const MIB = 1024 * 1024;

async function start(limits = "") {
  const gateway = await startGateway({
    config: `limits = { ${limits} }\nagents = [{ id = "a", kind = "cli", command = "cat" }]`,
  });
  const runner = await FakeRunner.start(gateway);
  onTestFinished(() => (runner.stop(), gateway.stop()));
  const folder = path.join(gateway.stateDir, "gateway/large-files");
  const onDisk = () => readdirSync(folder, { recursive: true }).filter((name) => name !== "incoming");
  function run(onJob: (attempt: FakeAttempt) => Promise<unknown>, session?: string) {
    runner.onJob = onJob as FakeRunner["onJob"];
    return gateway.client.createRun({ message: "x", wait: true, session });
  }
  return { gateway, onDisk, run };
}

test.each([
  ["in R2", MIB - 1, 0],
  ["on disk", MIB, 1],
])("an artifact %s is served whole and in ranges, after a crash too", async (_, size, files) => {
  const { gateway, onDisk, run } = await start();
  const bytes = randomBytes(size);
  const { artifacts } = await run((attempt) => attempt.addArtifact("a.png", "image/png", bytes).then(() => "done"));
  await gateway.restart();
  async function get(range?: string) {
    const response = await fetch(artifacts[0]!.url, { headers: range ? { range } : {} });
    const { status, headers } = response;
    return [status, headers.get("content-type"), headers.get("content-range"), sha256(await response.bytes())];
  }
  expect(onDisk()).toHaveLength(files);
  expect(await get()).toEqual([200, "image/png", null, sha256(bytes)]);
  expect(await get("bytes=5-9")).toEqual([206, "image/png", `bytes 5-9/${size}`, sha256(bytes.subarray(5, 10))]);
  const last = `bytes ${size - 3}-${size - 1}/${size}`;
  expect(await get("bytes=-3")).toEqual([206, "image/png", last, sha256(bytes.subarray(-3))]);
  expect((await get(`bytes=${size}-`))[0]).toBe(416);
});

test("bytes that do not match their checksum are refused, leave nothing, and cannot be read", async () => {
  const { onDisk, run } = await start();
  const { text } = await run(async (attempt) => {
    const headers = { [SHA256_HEADER]: sha256("other") };
    const refused = await attempt.request("blobs/0", { method: "PUT", body: randomBytes(2 * MIB), headers });
    const read = await attempt.request(`blobs/${attempt.job.run_id}-1-0`);
    return `${refused.status} ${await refused.text()} ${read.status}`;
  }, "notes");
  expect(text).toMatch(/^400 .*do not match their checksum.* 404$/);
  expect(onDisk()).toEqual([]);
});

test("an artifact leaves the disk when it expires, and a blob when its session has moved on", async () => {
  const { onDisk, run } = await start("file_retention_ms = 1000");
  const blob = "b".repeat(MIB);
  const save = (content: string) =>
    run(async (attempt) => {
      const [before] = attempt.job.session!.saved?.blobs ?? [];
      const text = before ? sha256(await (await attempt.request(`blobs/${before}`)).text()) : "";
      if (!before) await attempt.addArtifact("a", "text/plain", blob);
      return { text, session: { state: {}, blobs: [await attempt.addBlob(content)] } };
    }, "notes");
  await save(blob);
  await expect.poll(onDisk).toHaveLength(1);
  expect((await save("small")).text).toBe(sha256(blob));
  // The turn before the last is kept for `!undo`.
  await save("smaller");
  await expect.poll(onDisk).toEqual([]);
});

test("an artifact that expires while it is being uploaded still leaves the disk", async () => {
  const { onDisk, run } = await start("file_retention_ms = 1000");
  const bytes = randomBytes(2 * MIB);
  const { text } = await run(async (attempt) => {
    const { readable, writable } = new TransformStream();
    const headers = { [SHA256_HEADER]: sha256(bytes), "content-length": String(bytes.length) };
    const slow = attempt.request("artifacts/1", { method: "PUT", body: readable, duplex: "half", headers });
    const writer = writable.getWriter();
    await writer.write(bytes.subarray(0, MIB));
    // The files of one attempt expire together, so this one shows when the sweep has passed.
    await attempt.put("artifacts/0", bytes);
    // Any run calls for a sweep, which matters if the first one came before these uploads.
    await run(async () => "");
    await expect.poll(onDisk).toEqual([expect.stringMatching(/^incoming\//)]);
    await Promise.all([writer.write(bytes.subarray(MIB)), writer.close()]);
    return String((await slow).status);
  });
  expect(text).toBe("200");
  await expect.poll(onDisk).toEqual([]);
});

test("the host's server answers only its own Worker, and only for names that it gave", async () => {
  const folder = mkdtempSync(path.join(tmpdir(), "sallyport-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const { address, http } = await serveLargeFiles(folder);
  const own = Object.fromEntries(http.injectRequestHeaders.map(({ name, value }) => [name, value]));
  const put = async (name: string, headers: object) =>
    (
      await fetch(`http://${address}/${name}`, {
        method: "PUT",
        body: "x",
        headers: { ...headers, [SHA256_HEADER]: sha256("x") },
      })
    ).status;
  const name = sha256("key");
  const guessed = { "x-secret": "0".repeat(64) };
  expect([await put(name, {}), await put(name, guessed), await put("..%2fout", own)]).toEqual([403, 403, 500]);
  expect(readdirSync(folder)).toEqual(["incoming"]);
  expect(await put(name, own)).toBe(200);
});
