import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";

test("the manual's backup brings back runs, files and tokens in another folder", async () => {
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  const agent =
    'id = "shout", kind = "artifact-cli", command = "sh", args = ["-c", "tr a-z A-Z | tee {artifact_dir}/shout.txt"]';
  folder.write("sallyport.toml", `agents = [{ ${agent}, warm = 0 }]`);
  const up = await folder.serve(["up"]);
  const { id } = await folder.json(["run", "shout", "keep me"]);
  await up.stop();

  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: folder.dir });
  sh("tar -czf backup.tar.gz -C .sallyport gateway local.env");
  rmSync(folder.path(".sallyport"), { recursive: true });
  sh("mkdir -m 700 restored && tar -xzf backup.tar.gz -C restored");

  await folder.serve(["gateway", "--state", "restored"]);
  expect(await folder.json(["runs", "show", id, "--state", "restored", "--out", "out"])).toMatchObject({
    text: "KEEP ME",
  });
  expect(readFileSync(folder.path("out/shout.txt"), "utf8")).toBe("KEEP ME");
});
