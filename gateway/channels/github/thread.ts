import type { WorkspaceRequest } from "#protocol/run.ts";
import type { ChatAddress, EarlierMessage } from "../channel.ts";
import { openingAndLatest } from "../earlier.ts";
import type { GithubApi } from "./api.ts";
import { OWN_MARK } from "./inbound.ts";

const PAGE = 20;

interface Comment {
  id: number;
  body: string | null;
  user: { login: string } | null;
}

interface Side {
  sha: string;
  repo?: { clone_url: string };
}

/** The opening post, and the last comments before the mention. */
export async function earlierComments(
  api: GithubApi,
  { chat, thread, context }: ChatAddress,
): Promise<EarlierMessage[]> {
  const issue = await api.inRepo<Comment & { title: string; comments: number }>(chat, "GET", `/issues/${thread}`);
  const last = Math.ceil((issue.comments ?? 0) / PAGE);
  const pages = await Promise.all(
    [last - 1, last]
      .filter((page) => page > 0)
      .map((page) => api.inRepo<Comment[]>(chat, "GET", `/issues/${thread}/comments?per_page=${PAGE}&page=${page}`)),
  );
  const before = pages.flat().filter((comment) => comment && comment.id < Number(context?.comment));
  const opening = { user: issue.user, body: `${issue.title}\n\n${issue.body ?? ""}` };
  return openingAndLatest([opening, ...before]).map((comment) => ({
    author: comment?.user?.login ?? "ghost",
    text: (comment?.body ?? "").replace(OWN_MARK, "").trim(),
  }));
}

/** For a pull request, commits rather than branches, and in the base repository, where a fork's commits can be fetched too. */
export async function workspaceOf(
  api: GithubApi,
  { chat, thread, context }: ChatAddress,
): Promise<WorkspaceRequest | undefined> {
  if (!context?.pull) return context?.repo ? { repo: context.repo } : undefined;
  const { head, base } = await api.inRepo<Record<"head" | "base", Side>>(chat, "GET", `/pulls/${thread}`);
  return base?.repo && { repo: base.repo.clone_url, ref: head?.sha, base: base.sha };
}
