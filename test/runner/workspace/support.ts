import { writeFileSync } from "node:fs";
import type { TestRepo } from "#test/support/git-server.ts";
import type { Stack } from "#test/support/stack.ts";

/** A shell as an agent: the message is its script. */
export function shellAgent(id: string, keys = "", kind = "cli") {
  return `[[agents]]\nid = "${id}"\nkind = "${kind}"\ncommand = "sh"\nargs = ["-e"]\nwarm = 0\n${keys}\n`;
}

/** Runs a script, and adds what the sender was told beside the reply. */
export async function turn(stack: Stack, agent: string, message: string, more = {}) {
  const run = await stack.client.createRun({ agent, message, wait: true, ...more });
  const events = [];
  for await (const event of stack.client.events(run.id)) events.push(event);
  const notices = events.flatMap((event) => (event.type === "status" && event.notice ? [event.message] : []));
  return { ...run, events, notices };
}

type WithArtifacts = { artifacts: { name: string; url: string }[] };

export async function patchOf(run: WithArtifacts) {
  const patch = run.artifacts.find(({ name }) => name === "changes.patch")!;
  return Buffer.from(await (await fetch(patch.url)).arrayBuffer());
}

/** A new clone with the run's patch applied, and git's summary of it. */
export async function appliedTo(repo: TestRepo, run: WithArtifacts) {
  const copy = repo.clone();
  writeFileSync(`${copy.dir}/.git/patch`, await patchOf(run));
  copy.git("apply", "--index", ".git/patch");
  return { ...copy, changed: copy.git("diff", "--cached", "--name-status", "--no-renames").split("\n") };
}

/** The branches that an agent with this prefix has pushed. */
export function branchesOf({ git }: Pick<TestRepo, "git">, prefix = "agent/") {
  return git("for-each-ref", "--format=%(refname:short)", `refs/heads/${prefix}`).split("\n").filter(Boolean);
}

/** As if the runner that has the sessions' workspaces had gone, so that the next turn starts from saved layers. */
export function forgetWorkspaces(stack: Stack) {
  return stack.runner.workspaces.clear({ kind: "session" });
}
