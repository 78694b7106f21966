/** What several kinds do to a turn on its way out. */
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { StoredFile } from "../model/file.ts";
import { upstreamError } from "./responses.ts";
import type { Call } from "./upstream.ts";

const SESSION_PREFIX = "sallyport-";

/** Names the session to the upstream. A run with none gets one of its own, and so shares nobody's memory. */
export function sessionName({ session, runId }: Call<unknown>): string {
  return SESSION_PREFIX + (session?.key ?? runId);
}

/** The session's key or the run's id, from a name that an upstream gives back, perhaps with a prefix of its own. */
export function idInSessionName(name: string): string {
  return name.split(SESSION_PREFIX).at(-1) ?? "";
}

export async function base64Of(call: Call<unknown>, file: StoredFile): Promise<string> {
  return (await (await call.openFile(file)).bytes()).toBase64();
}

/** For files that the upstream's protocol has no place for. */
export async function messageWithLinks(call: Call<unknown>, files: StoredFile[] = call.files): Promise<string> {
  if (files.length === 0) return call.message;
  const lines = await Promise.all(
    files.map(async (file) => `- ${file.name} (${file.type}): ${await call.linkTo(file)}`),
  );
  return `${call.message}\n\nAttached files:\n${lines.join("\n")}`;
}

/** Splits off the files that fit an upstream's limits, in their order. */
export function filesWithin(
  files: StoredFile[],
  fits: (file: StoredFile, count: number, bytes: number) => boolean,
): { inline: StoredFile[]; rest: StoredFile[] } {
  const inline: StoredFile[] = [];
  let bytes = 0;
  for (const file of files) {
    if (!fits(file, inline.length + 1, bytes + file.size)) continue;
    inline.push(file);
    bytes += file.size;
  }
  return { inline, rest: files.filter((file) => !inline.includes(file)) };
}

/** For questions that come before the work: if one fails, the sender can be told that nothing was sent. */
export async function beforeSending<Value>(question: Promise<Value>): Promise<Value> {
  try {
    return await question;
  } catch (error) {
    if (error instanceof SallyportError) throw error;
    throw upstreamError(`The upstream could not be reached (${messageOf(error)}). Nothing was sent.`);
  }
}

export function historyMessages(call: Call<unknown>): { role: string; content: string }[] {
  return call.history().flatMap(({ message, reply }) => [
    { role: "user", content: message },
    { role: "assistant", content: reply },
  ]);
}
