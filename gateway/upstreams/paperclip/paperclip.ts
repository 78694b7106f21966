/** Each run is one Paperclip issue. Its comments are the progress, and its agent's last comment is the reply. */
import { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { clip } from "../../text.ts";
import { remoteFile } from "../files.ts";
import { lookAgain } from "../observing.ts";
import { expectOk, readAnswer, upstreamError } from "../responses.ts";
import type { Call, Handle, Result, Upstream } from "../upstream.ts";
import { apiPath, attach, attachmentsSchema, commentsSchema, issueSchema, read, setStatus, type Agent } from "./api.ts";

/** Work stands still in these until someone acts in Paperclip, so the sender is told. */
const NEEDS_A_PERSON = new Set(["blocked", "in_review", "backlog"]);

async function resultOf(call: Call<Agent>, { issue, name, ours }: Handle): Promise<Result> {
  const latest = await read(call, `${apiPath(call, "issues", issue, "comments")}?order=desc&limit=50`, commentsSchema);
  const summary =
    latest.find(({ authorAgentId }) => authorAgentId) ?? latest.find(({ authorType }) => authorType !== "system");
  const attachments = await read(call, apiPath(call, "issues", issue, "attachments"), attachmentsSchema);
  const files = attachments
    .filter(({ id }) => !String(ours).includes(id))
    .map(({ id, originalFilename, contentType }) =>
      remoteFile(call, originalFilename ?? "file", contentType, apiPath(call, "attachments", id, "content")),
    );
  return { text: summary?.body ?? `${name} is done, with no comment.`, files };
}

export const paperclip: Upstream<Agent> = {
  async send(call) {
    const { company_id, assignee_id, project_id } = call.agent;
    // An issue with files waits in the backlog until it has them all.
    const status = call.files.length > 0 ? "backlog" : "todo";
    const body = JSON.stringify({
      title: clip(call.ownWords.trim().split("\n")[0] || "Attached files", 120),
      description: `${call.message}\n\nAsked by ${call.identity} through Sallyport.`,
      status,
      assigneeAgentId: assignee_id,
      projectId: project_id,
      idempotencyKey: call.runId,
      // Otherwise a recent issue with the same title is returned in its place.
      allowDuplicate: true,
    });
    const response = await expectOk(await call.fetch(apiPath(call, "companies", company_id, "issues"), { body }));
    const { id, identifier } = await readAnswer(response, issueSchema);
    const handle = { issue: id, name: identifier ?? id, status: "todo", ours: "" };
    if (status === "backlog") {
      for (const file of call.files) handle.ours += `${await attach(call, id, file)} `;
      call.keep(handle);
      await setStatus(call, id, "todo");
    }
    call.tell(`Paperclip has it as ${handle.name}.`);
    return lookAgain(handle);
  },

  async observe(call, handle) {
    const { issue, name, seen } = handle;
    const { status } = await read(call, apiPath(call, "issues", issue), issueSchema);
    if (status === "cancelled") throw upstreamError(`${name} was cancelled in Paperclip.`);
    if (status === "done") return { result: await resultOf(call, handle) };
    const after = seen === undefined ? "" : `&after=${encodeURIComponent(seen)}`;
    const comments = await read(
      call,
      `${apiPath(call, "issues", issue, "comments")}?order=asc&limit=20${after}`,
      commentsSchema,
    );
    if (comments.length > 0) call.tell(`${name}: ${comments.map(({ body }) => body).join("\n\n")}`);
    if (status !== handle.status) {
      const news = `${name} is now ${status.replace("_", " ")}.`;
      if (NEEDS_A_PERSON.has(status)) call.tell(news);
      else call.emit({ type: "status", message: news });
    }
    return lookAgain({ ...handle, status, seen: comments.at(-1)?.id ?? seen });
  },

  /** Paperclip then stops the issue's active run. */
  cancel: (connection, { issue }) => setStatus(connection, issue, "cancelled"),

  async probe(connection) {
    const { company_id, assignee_id } = connection.agent;
    const agents = await read(
      connection,
      apiPath(connection, "companies", company_id, "agents"),
      z.array(z.object({ id: z.string(), name: z.string(), status: z.string() })),
    );
    const assignee = agents.find(({ id }) => id === assignee_id);
    if (assignee) return assignee.status === "paused" ? `${assignee.name} is paused in Paperclip.` : undefined;
    const choices = agents.map(({ id, name }) => `${id} (${name})`).join(", ");
    const fix = choices ? `Set assignee_id to one of: ${clip(choices, 1000)}.` : "Check company_id.";
    throw new SallyportError("upstream_error", "The company has no agent with the assignee_id.", fix);
  },
};
