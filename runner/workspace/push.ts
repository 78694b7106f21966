/**
 * Pushes a workspace's changes and opens a pull request. The runner writes the one command of the push itself, and
 * takes only a commit id and a pack from the container. So nothing in there can name a ref.
 */
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { z } from "zod";
import type { PushConfig, RepoConfig } from "#protocol/config/workspace.ts";
import { messageOf } from "#protocol/errors.ts";
import { VERSION } from "#protocol/version.ts";
import type { GitHost } from "../egress/git/host.ts";
import { type LfsObject, lfsObjectSchema, uploadLfs } from "../egress/git/lfs.ts";
import type { Spool, Spooled } from "../files/spool.ts";
import { LFS_FOLDER, notify, PACK_FILE, type Shell } from "./shell.ts";
import type { Checkout, Pushed } from "./state.ts";

const NO_COMMIT = "0".repeat(40);
const MAX_TITLE_CHARS = 72;
const MAX_BODY_CHARS = 16_000;
const MAX_LFS_FILES = 10_000;

const pullRequestSchema = z.object({
  html_url: z
    .url({ protocol: /^https?$/ })
    .max(512)
    .optional(),
  message: z.string().optional(),
  errors: z.array(z.object({ message: z.string().optional(), field: z.string().optional() })).catch([]),
});

export interface PushContext extends Shell {
  host: GitHost;
  spool: Spool;
  signal: AbortSignal;
  /** Names a new branch. It is unique to the attempt. */
  turn: string;
  maxPackBytes: number;
}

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
  host: GitHost,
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
  const response = await host.send(repo, "/git-receive-pack", {
    method: "POST",
    headers: {
      "content-type": "application/x-git-receive-pack-request",
      "content-length": String(head.length + pack.size),
      accept: "application/x-git-receive-pack-result",
    },
    body: Readable.from(body(), { objectMode: false }),
  });
  const { status, text } = await host.read(response);
  if (status !== 200) {
    throw new Error(`the host answered HTTP ${status}. Check that ${host.access.token?.variable} may push.`);
  }
  if (text.includes(`ok refs/heads/${branch}`)) return;
  throw new Declined(/ng refs\/\S+ (.{1,300})/.exec(text)?.[1] ?? "the host gave no reason");
}

async function openPullRequest(
  host: GitHost,
  { api_url }: PushConfig,
  { repo, head, base, reply }: { repo: string; head: string; base: string | undefined; reply: string },
): Promise<string> {
  if (!base) throw new Error("there is no branch for it to go into");
  const { origin, hostname, pathname } = new URL(await host.locate(repo));
  const api = api_url ?? (hostname === "github.com" ? "https://api.github.com" : `${origin}/api/v3`);
  const name = pathname
    .replace(/\.git$/, "")
    .split("/")
    .slice(-2)
    .join("/");
  const response = await host.callApi(new URL(`${api.replace(/\/$/, "")}/repos/${name}/pulls`), {
    method: "POST",
    headers: {
      "content-type": "application/json",
      accept: "application/vnd.github+json",
      "user-agent": `sallyport/${VERSION}`,
    },
    body: Buffer.from(JSON.stringify({ title: titleOf(reply), body: bodyOf(reply), head, base })),
  });
  const { status, text } = await host.read(response);
  const answer = text.startsWith("{") ? pullRequestSchema.safeParse(JSON.parse(text)).data : undefined;
  if (status === 201 && answer?.html_url) return answer.html_url;
  const reasons = [answer?.message, ...(answer?.errors ?? []).map(({ message, field }) => message ?? field)];
  throw new Error([`HTTP ${status}`, ...reasons.filter(Boolean)].join(": "));
}

/** Before the push, so that the branch never points to a file that the host lacks. */
async function uploadLargeFiles({ sandbox, spool, host }: PushContext, repo: string): Promise<void> {
  const { entries, more } = await sandbox.list(LFS_FOLDER, MAX_LFS_FILES);
  if (more) throw new Error(`they hold more than ${MAX_LFS_FILES} new Git LFS files`);
  const objects = entries.flatMap(({ name, size }) => lfsObjectSchema.safeParse({ oid: name, size }).data ?? []);
  const open = async ({ oid, size }: LfsObject): Promise<Readable> => {
    if (!objects.some((ours) => ours.oid === oid && ours.size === size))
      throw new Error("the host asked for another file");
    const file = await spool.add(await sandbox.readFile(`${LFS_FOLDER}/${oid}`), size);
    if (file.sha256 !== oid) throw new Error("a Git LFS file does not match its pointer");
    return file.open();
  };
  await uploadLfs(host, repo, objects, open);
}

/** A branch that someone else has moved or deleted is left alone, and the changes go to a new one. */
async function pushChanges(context: PushContext, prefix: string, checkout: Checkout, to: string): Promise<Pushed> {
  const { sandbox, spool, host } = context;
  const { repo, pushed, changes } = checkout;
  const pack = await spool.add(await sandbox.readFile(PACK_FILE), context.maxPackBytes);
  await uploadLargeFiles(context, repo);
  const now = { commit: to, head: changes?.head };
  const from = pushed?.undone ?? pushed?.commit;
  if (pushed && from) {
    try {
      await pushBranch(host, { repo, pack, to, from, branch: prefix + pushed.suffix });
      return { ...pushed, ...now, undone: undefined };
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
    }
  }
  const suffix = createHash("sha256").update(context.turn).digest("hex").slice(0, 12);
  await pushBranch(host, { repo, pack, to, from: NO_COMMIT, branch: prefix + suffix });
  return { suffix, ...now };
}

/** A failure is a notice: the patch is delivered all the same, and the next turn tries the push again. */
export async function pushCheckout(
  context: PushContext,
  { push }: RepoConfig,
  checkout: Checkout,
  reply: string,
): Promise<Pushed | undefined> {
  const { repo, commit, changes } = checkout;
  let { pushed } = checkout;
  const tip = changes?.tip;
  if (!push || !tip || tip === (pushed?.undone ?? pushed?.commit)) return pushed;
  if (tip === commit) {
    if (pushed)
      notify(
        context,
        `The checkout has no changes now. What was pushed is still on the branch ${push.prefix}${pushed.suffix}.`,
      );
    return pushed;
  }
  let failure = "The changes could not be pushed";
  try {
    pushed = await pushChanges(context, push.prefix, checkout, tip);
    const head = push.prefix + pushed.suffix;
    failure = `Pushed to the branch ${head}, but no pull request could be opened`;
    const base = commit && [checkout.base, checkout.branch].find((name) => name && !/^[0-9a-f]{40}$/.test(name));
    if (push.pull_request)
      pushed.pullRequest ??= await openPullRequest(context.host, push, { repo, head, base, reply });
    notify(
      context,
      context.host.masker.text(`Pushed to the branch ${head}${pushed.pullRequest ? `: ${pushed.pullRequest}` : "."}`),
    );
  } catch (error) {
    context.signal.throwIfAborted();
    notify(context, context.host.masker.text(`${failure}: ${messageOf(error)}`));
  }
  return pushed;
}
