/** The parts of Paperclip's REST API that a run uses. */
import { z } from "zod";
import type { HttpAgentOf } from "#protocol/config/http-agent.ts";
import type { StoredFile } from "../../model/file.ts";
import { look } from "../observing.ts";
import { routeAt } from "../paths.ts";
import { expectOk, readAnswer } from "../responses.ts";
import type { Call, Connection } from "../upstream.ts";

export type Agent = HttpAgentOf<"paperclip">;

const id = z.string();
export const issueSchema = z.object({ id, identifier: z.string().nullish(), status: z.string() });
export const commentsSchema = z.array(
  z.object({ id, body: z.string(), authorAgentId: id.nullish(), authorType: z.string().nullish() }),
);
export const attachmentsSchema = z.array(
  z.object({ id, originalFilename: z.string().nullish(), contentType: z.string().optional() }),
);

export function apiPath({ agent }: Connection<Agent>, ...segments: unknown[]): string {
  return routeAt(agent, `/api/${segments.map((segment) => encodeURIComponent(String(segment))).join("/")}`);
}

export async function read<Schema extends z.ZodType>(
  connection: Connection<Agent>,
  path: string,
  schema: Schema,
): Promise<z.output<Schema>> {
  return readAnswer(await look(connection, path), schema);
}

export async function setStatus(connection: Connection<Agent>, issue: unknown, status: string): Promise<void> {
  const request = { method: "PATCH", body: JSON.stringify({ status }) } as const;
  await (await expectOk(await connection.fetch(apiPath(connection, "issues", issue), request))).body?.cancel();
}

/** Gives the attachment's id. */
export async function attach(call: Call<Agent>, issue: string, file: StoredFile): Promise<string> {
  const form = new FormData();
  form.set("file", new File([await call.openFile(file)], file.name, { type: file.type }));
  const encoded = new Response(form);
  const request = { headers: Object.fromEntries(encoded.headers), body: await encoded.bytes() };
  const path = apiPath(call, "companies", call.agent.company_id, "issues", issue, "attachments");
  return (await readAnswer(await expectOk(await call.fetch(path, request)), z.object({ id }))).id;
}
