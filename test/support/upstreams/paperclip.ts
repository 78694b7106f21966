/** Paperclip's REST API. Work starts only outside the backlog, and a repeated title is not a new issue unless allowed. */
import { z } from "zod";
import { FakeUpstream, json, type Turn, type TurnFile } from "./upstream.ts";

interface Issue {
  id: string;
  title: string;
  description: string;
  status: string;
  uploads: Required<TurnFile>[];
  comments: string[];
  turn?: Turn;
}

export class FakePaperclip extends FakeUpstream {
  issues: Issue[] = [];

  settings = () => ({ kind: "paperclip", api_key_env: "KEY", company_id: "acme", assignee_id: "ceo" });

  protected async handle(request: Request, route: string) {
    this.requireKey(request);
    if (route === "GET /api/companies/acme/agents") return json([{ id: "ceo", name: "CEO", status: "idle" }]);
    if (route === "POST /api/companies/acme/issues") return this.#create(await request.json());
    const issue = this.issues.find(({ id }) => route.includes(id));
    if (!issue) return json({ error: "Issue not found" }, 404);
    const ending = issue.turn?.ending;
    const done = ending && "text" in ending ? ending : undefined;
    const files = [...issue.uploads, ...(done?.files ?? [])];
    const shape = route.replace(issue.id, ":id");
    if (shape === "GET /api/issues/:id") return json(this.#shown(issue));
    if (shape === "PATCH /api/issues/:id") {
      issue.status = this.parse(await request.json(), z.strictObject({ status: z.enum(["todo", "cancelled"]) })).status;
      if (issue.turn) issue.turn.stopped = issue.status === "cancelled";
      else this.#begin(issue);
      return json(this.#shown(issue));
    }
    if (shape === "GET /api/issues/:id/comments") {
      const query = new URL(request.url).searchParams;
      const all = [...issue.comments, ...(done ? [done.text] : [])].map((body, at) => ({
        id: `${at}`,
        body,
        authorAgentId: "ceo",
      }));
      const later = all.slice(Number(query.get("after") ?? -1) + 1);
      return json(query.get("order") === "asc" ? later : later.reverse());
    }
    if (shape === "POST /api/companies/acme/issues/:id/attachments") {
      const file = (await request.formData()).get("file") as File;
      return json({ id: `${issue.id}_${issue.uploads.push({ name: file.name, text: await file.text() }) - 1}` }, 201);
    }
    if (shape === "GET /api/issues/:id/attachments") {
      return json(
        files.map(({ name }, at) => ({ id: `${issue.id}_${at}`, originalFilename: name, contentType: "text/plain" })),
      );
    }
    const file = files[Number(/^GET \/api\/attachments\/:id_(\d+)\/content$/.exec(shape)?.[1])];
    return file ? new Response(file.text) : json({ error: "API route not found" }, 404);
  }

  #create(body: unknown) {
    const { title, description, status, allowDuplicate } = this.parse(
      body,
      z.object({
        title: z.string().min(1),
        description: z.string(),
        status: z.enum(["backlog", "todo"]),
        assigneeAgentId: z.literal("ceo"),
        idempotencyKey: z.string().max(255),
        allowDuplicate: z.boolean().default(false),
      }),
    );
    const namesake = !allowDuplicate && this.issues.find((issue) => issue.title === title);
    if (namesake) return json({ ...this.#shown(namesake), deduplicated: true });
    const issue = { id: crypto.randomUUID(), title, description, status, uploads: [], comments: [] };
    if (status !== "backlog") this.#begin(issue);
    this.issues.push(issue);
    return json(this.#shown(issue), 201);
  }

  #begin(issue: Issue) {
    issue.turn = this.take({ text: issue.description, files: [...issue.uploads] });
  }

  #shown({ id, status, turn }: Issue) {
    const ending = turn?.ending;
    return { id, identifier: "ACME-1", status: ending ? ("failure" in ending ? "cancelled" : "done") : status };
  }
}
