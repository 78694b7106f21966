/** Tells the gateway's own refusal, which is final, from the answer of a proxy in between, which is an outage. */
import type { IncomingMessage } from "node:http";
import { errorBodySchema, ERRORS, SallyportError } from "#protocol/errors.ts";

const MAX_BODY_CHARS = 64 * 1024;

async function readJson(response: IncomingMessage): Promise<unknown> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8") as AsyncIterable<string>) {
    if ((text += chunk).length > MAX_BODY_CHARS) return undefined;
  }
  return JSON.parse(text);
}

/** Consumes the response. Gives nothing if it is not the gateway's, or if another try could change it. */
export async function refusalIn(response: IncomingMessage): Promise<SallyportError | undefined> {
  const status = response.statusCode ?? 0;
  const detail = errorBodySchema.safeParse(await readJson(response).catch(() => undefined)).data?.error;
  if (!detail || status < 400 || status >= 500 || status === 408 || status === 429) return undefined;
  const error = SallyportError.from(detail);
  // Some proxies use the same JSON shape. A later gateway may have new codes, but spells them like the known ones.
  const isOurs = Object.hasOwn(ERRORS, error.code) ? error.status === status : /^[a-z_]+$/.test(error.code);
  return isOurs ? error : undefined;
}
