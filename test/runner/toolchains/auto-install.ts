/** Runs the script behind `install = "auto"` in a sandbox, on a repository that a test describes. */
import { expect } from "vitest";
import { AUTO_INSTALL } from "#runner/workspace/auto-install.ts";
import type { Harness } from "../harness.ts";

export interface Repository {
  files: Record<string, string>;
  /** Makes lockfiles with the real tools, in a HOME that is then thrown away. */
  lock?: string;
  /** Runs after the install, on a copy of its result and with no network. */
  check: string;
}

const quote = (text: string) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** Gives what the install printed, what `check` printed, and how `git status` sees the repository. */
export async function install({ gateway }: Harness, agent: string, { files, lock = "", check }: Repository) {
  const written = Object.entries(files).map(
    ([name, content]) => `mkdir -p "$(dirname ${quote(name)})"; printf %s ${quote(content)} > ${quote(name)}`,
  );
  const message = `set -e; PATH=$PATH:$HOME/.local/bin
    ${written.join("\n")}
    mkdir ~/locking; HOME=~/locking sh -ec ${quote(lock)} >&2 </dev/null; chmod -R u+w ~/locking; rm -rf ~/locking
    git init -q; printf 'node_modules\ntarget\n.yarn\n.pnp.*\n' > .git/info/exclude; git add .
    sh -c ${quote(AUTO_INSTALL)} 2>&1 </dev/null && echo "<status 0>" || echo "<status $?>"
    for folder in /workspace ~; do
      cp -a $folder /artifacts/copy; find $folder /tmp -mindepth 1 -delete; cp -a /artifacts/copy/. $folder; rm -rf /artifacts/copy
    done
    git status --short | grep -v '^A  ' || true; echo "<status 0>"
    unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy YARN_HTTPS_PROXY
    export JAVA_TOOL_OPTIONS=-Duser.home=$HOME
    sh -ec ${quote(check)} </dev/null`;
  const run = await gateway.run(agent, { message });
  expect(run.error, `${run.said("text").slice(-5000)}\n${run.said("log").slice(-2000)}`).toBeUndefined();
  const [printed = "", status, changed, , checked] = run.text!.split(/<status (\d+)>/).map((part) => part.trim());
  return { printed, status: Number(status), changed, checked };
}

/** Gives what `check` printed, once the install has succeeded and left the repository's files as they were. */
export async function installed(...args: Parameters<typeof install>) {
  const { printed, status, changed, checked } = await install(...args);
  expect({ status, changed }, printed).toEqual({ status: 0, changed: "" });
  return checked;
}
