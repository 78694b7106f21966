/** Looking at work that an upstream has taken. */
import { expectOk } from "./responses.ts";
import type { Connection, Handle, Step } from "./upstream.ts";

export const LOOK_WITHIN_MS = 30_000;

/** Looks often at work that has just begun, and twice a minute at work that takes hours. */
export function lookAgain(handle: Handle): Step {
  const since = Number(handle.since ?? Date.now());
  return {
    handle: { ...handle, since },
    observeInMs: Math.min(Math.max(Math.round((Date.now() - since) / 10), 250), 30_000),
  };
}

/** The work outlives a busy or restarting server, so such an answer throws an error after which we look again. */
export async function expectLook(response: Response): Promise<Response> {
  if (response.status < 500 && response.status !== 408 && response.status !== 429) return expectOk(response);
  await response.body?.cancel();
  throw new Error(`it answered ${response.status}`);
}

export async function look({ fetch }: Connection<unknown>, path: string): Promise<Response> {
  return expectLook(await fetch(path, { timeoutMs: LOOK_WITHIN_MS }));
}
