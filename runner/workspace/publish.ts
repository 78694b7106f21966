/**
 * Pushes a workspace's changes and opens a pull request. The runner writes the one command of the push itself, and
 * takes only a commit id and a pack from the container. So nothing in there can name a ref.
 */
import { createHash } from "node:crypto";
import { z } from "zod";
import type { PushConfig, WorkspaceConfig } from "#protocol/config/workspace.ts";
import { messageOf } from "#protocol/errors.ts";
import { VERSION } from "#protocol/version.ts";
import type { Spooled } from "../attempt/spool.ts";
import { turnOf } from "../sessions/memory.ts";
import { gitBroker } from "./access.ts";
import type { Checkout, Pushed } from "./checkout.ts";
import { PACK_FILE } from "./scripts.ts";
import { notify, type Site } from "./site.ts";

const NO_COMMIT = "0".repeat(40);
const MAX_TITLE_CHARS = 72;
const MAX_BODY_CHARS = 16_000;
const USER_AGENT = `sallyport/${VERSION}`;

const pullRequestSchema = z.object({
  html_url: z
    .url({ protocol: /^https?$/ })
    .max(512)
    .optional(),
  message: z.string().optional(),
  errors: z.array(z.object({ message: z.string().optional(), field: z.string().optional() })).catch([]),
});

/** The server took the request, and would not move the branch. */
class Declined extends Error {}

/** From the reply, since the prompt may quote a private conversation. A word joiner keeps @name from calling anyone. */
export function titleOf(reply: string): string {
  const line = /[\p{L}\p{N}][^\p{Cc}]{0,200}/u.exec(reply)?.[0].trim() ?? "Changes by an agent";
  const title = line.length > MAX_TITLE_CHARS ? `${line.slice(0, MAX_TITLE_CHARS - 1).toWellFormed()}…` : line;
  return title.replace(/[@#](?=\w)/g, "$&\u2060");
}

/** As an indented block, in which nothing is a mention, a link or a command to the host. */
function bodyOf(reply: string): string {
  const quoted = reply.slice(0, MAX_BODY_CHARS).toWellFormed().replace(/^/gm, "    ");
  return `Opened by Sallyport. The agent's reply:\n\n${quoted.slice(0, 3 * MAX_BODY_CHARS)}`;
}

async function pushBranch(
  site: Site,
  config: WorkspaceConfig,
  { repo, branch, from, to, pack }: { repo: string; branch: string; from: string; to: string; pack: Spooled },
): Promise<void> {
  const command = Buffer.from(`${from} ${to} refs/heads/${branch}\0report-status`);
  const head = Buffer.concat([
    Buffer.from((command.length + 4).toString(16).padStart(4, "0")),
    command,
    Buffer.from("0000"),
  ]);
  async function* body(): AsyncGenerator<Buffer> {
    yield head;
    yield* pack.open();
  }
  const { status, text } = await site.container.blueprint.forge(site, {
    broker: gitBroker(config, repo, ["POST /git-receive-pack"]),
    path: "/git-receive-pack",
    headers: {
      "content-type": "application/x-git-receive-pack-request",
      "content-length": head.length + pack.size,
      accept: "application/x-git-receive-pack-result",
      "user-agent": `git/2 (${USER_AGENT})`,
    },
    body: body(),
  });
  if (status !== 200) throw new Error(`the host answered HTTP ${status}. Check that ${config.token_env} may push.`);
  if (text.includes(`ok refs/heads/${branch}`)) return;
  throw new Declined(/ng refs\/\S+ (.{1,300})/.exec(text)?.[1] ?? "the host gave no reason");
}

async function openPullRequest(
  site: Site,
  { token_env }: WorkspaceConfig,
  { api_url }: PushConfig,
  { repo, head, base, reply }: { repo: string; head: string; base: string | undefined; reply: string },
): Promise<string> {
  if (!base) throw new Error("the run names no branch for it to go into");
  const { origin, hostname, pathname } = new URL(repo);
  const url = api_url ?? (hostname === "github.com" ? "https://api.github.com" : `${origin}/api/v3`);
  const name = pathname
    .replace(/\.git$/, "")
    .split("/")
    .slice(-2)
    .join("/");
  const body = Buffer.from(JSON.stringify({ title: titleOf(reply), body: bodyOf(reply), head, base }));
  const { status, text } = await site.container.blueprint.forge(site, {
    broker: { url, auth: "bearer", header: "authorization", from_env: token_env },
    path: `/repos/${name}/pulls`,
    headers: {
      "content-type": "application/json",
      "content-length": body.length,
      accept: "application/vnd.github+json",
      "user-agent": USER_AGENT,
    },
    body: [body],
  });
  const answer = text.startsWith("{") ? pullRequestSchema.safeParse(JSON.parse(text)).data : undefined;
  if (status === 201 && answer?.html_url) return answer.html_url;
  const reasons = [answer?.message, ...(answer?.errors ?? []).map(({ message, field }) => message ?? field)];
  throw new Error([`HTTP ${status}`, ...reasons.filter(Boolean)].join(": "));
}

/** A branch that someone else has moved or deleted is left alone, and the changes go to a new one. */
async function pushChanges(
  site: Site,
  config: WorkspaceConfig,
  prefix: string,
  checkout: Checkout,
  to: string,
): Promise<Pushed> {
  const { container, spool, transfer } = site;
  const { repo, pushed } = checkout;
  const pack = await spool.add(await container.sandbox.readFile(PACK_FILE), transfer.job.limits.session_bytes);
  if (pushed) {
    try {
      await pushBranch(site, config, { repo, pack, to, from: pushed.commit, branch: prefix + pushed.suffix });
      return { ...pushed, commit: to };
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
    }
  }
  const suffix = createHash("sha256").update(turnOf(transfer.job)).digest("hex").slice(0, 12);
  await pushBranch(site, config, { repo, pack, to, from: NO_COMMIT, branch: prefix + suffix });
  return { suffix, commit: to };
}

/** A failure is a notice: the patch is delivered all the same, and the next turn tries the push again. */
export async function publish(
  site: Site,
  config: WorkspaceConfig,
  checkout: Checkout,
  reply: string,
): Promise<Pushed | undefined> {
  const { push } = config;
  const { repo, changes } = checkout;
  let { pushed } = checkout;
  if (!push || !changes || changes.tip === (pushed?.commit ?? checkout.commit)) return pushed;
  let failure = "The changes could not be pushed";
  try {
    pushed = await pushChanges(site, config, push.prefix, checkout, changes.tip);
    const head = push.prefix + pushed.suffix;
    failure = `Pushed to the branch ${head}, but no pull request could be opened`;
    const base = [checkout.base, checkout.branch].find((name) => name && !/^[0-9a-f]{40}$/.test(name));
    if (push.pull_request)
      pushed.pullRequest ??= await openPullRequest(site, config, push, { repo, head, base, reply });
    notify(site, `Pushed to the branch ${head}${pushed.pullRequest ? `: ${pushed.pullRequest}` : "."}`);
  } catch (error) {
    site.transfer.signal.throwIfAborted();
    notify(site, `${failure}: ${messageOf(error)}`);
  }
  return pushed;
}
