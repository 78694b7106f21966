/** The released commit, built from this repository's history with the libraries that are installed now. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { packageRoot } from "#test/support/runner.ts";

const RELEASED_COMMIT = "8c42fcd";

export function buildReleased() {
  const root = mkdtempSync(path.join(tmpdir(), "sallyport-released-"));
  const remove = () => rmSync(root, { recursive: true, force: true });
  try {
    const archive = execFileSync("git", ["archive", RELEASED_COMMIT], { cwd: packageRoot, maxBuffer: 2 ** 28 });
    execFileSync("tar", ["-x"], { cwd: root, input: archive });
    symlinkSync(path.join(packageRoot, "node_modules"), path.join(root, "node_modules"));
    execFileSync(process.execPath, ["scripts/build.ts"], { cwd: root });
  } catch (cause) {
    remove();
    throw new Error(`${RELEASED_COMMIT} could not be built. A shallow clone needs \`git fetch --unshallow\`.`, {
      cause,
    });
  }
  return { root, remove };
}
