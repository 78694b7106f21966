import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "#cli/host/package-root.ts";
import { makeFolder } from "#test/support/cli.ts";

test("npm start -- --once writes the three files and nothing else, and says what the README shows", async () => {
  const folder = makeFolder([process.execPath, path.join(PACKAGE_ROOT, "scripts/start.ts")]);
  onTestFinished(() => folder.remove());
  const { code, stdout, stderr } = await folder.run(["--once"]);
  expect(code, stderr).toBe(0);
  const written = readdirSync(folder.dir, { recursive: true, encoding: "utf8" });
  expect(written.sort()).toEqual(["demo", "demo/brief.md", "demo/cover.png", "demo/intro.wav"]);
  const withoutPort = (text: string) => text.replaceAll(/127\.0\.0\.1:\d+/g, "");
  expect(withoutPort(readFileSync(path.join(PACKAGE_ROOT, "README.md"), "utf8"))).toContain(withoutPort(stdout));
});
