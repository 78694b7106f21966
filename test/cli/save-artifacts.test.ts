import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { saveArtifact } from "#cli/runs/save-artifacts.ts";
import { SallyportClient } from "#client/client.ts";

const client = new SallyportClient({ url: "http://unused.invalid", token: "" });
const sha256 = createHash("sha256").update("hello").digest("hex");
let root: string;
const at = (name: string) => path.join(root, name);
const save = (name: string, served = "hello") =>
  saveArtifact(client, { name, type: "text/plain", size: 5, sha256, url: `data:,${served}` }, at("out"));

beforeEach(() => {
  root = mkdtempSync(path.join(tmpdir(), "sallyport-out-"));
  mkdirSync(at("out"));
  mkdirSync(at("private"));
});
afterEach(() => rmSync(root, { recursive: true }));

test("a name keeps its folders", async () => {
  expect(readFileSync(await save("a/b/é.txt"), "utf8")).toBe("hello");
  expect(readdirSync(at("out/a/b"))).toEqual(["é.txt"]);
});

test.each(["../x", "a/../../x", "/x", "a//b", "..\\x", "a\nb", ".git/config"])("%j is refused", async (name) => {
  await expect(save(name)).rejects.toThrow(/inside the folder|\.git/);
  expect(readdirSync(root, { recursive: true, encoding: "utf8" }).sort()).toEqual(["out", "private"]);
});

test("a link in the folder is not followed", async () => {
  writeFileSync(at("private/key"), "mine");
  symlinkSync(at("private"), at("out/folder"));
  symlinkSync(at("private/key"), at("out/file"));
  await expect(save("folder/key")).rejects.toThrow("is a link");
  await save("file");
  expect(readFileSync(at("private/key"), "utf8")).toBe("mine");
});

test.each(["jello", "hell", "hello and more"])("wrong content (%s) leaves the earlier file alone", async (served) => {
  writeFileSync(at("out/a"), "earlier");
  await expect(save("a", served)).rejects.toThrow(/checksum|longer/);
  expect(readdirSync(at("out"))).toEqual(["a"]);
  expect(readFileSync(at("out/a"), "utf8")).toBe("earlier");
});
