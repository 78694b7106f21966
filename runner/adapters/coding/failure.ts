import { SallyportError } from "#protocol/errors.ts";
import type { Program, TurnError } from "../api.ts";

/** How providers and programs word a failure that passes. */
const PASSING = /\b(408|429|50[0234]|529)\b|rate.?limit|too many requests|overloaded|high demand|timed out|ECONNRESET/i;

const MAX_QUOTED_CHARS = 2000;

/** A failure that the program itself reported. */
export function reported(message: string, retryable = PASSING.test(message)): TurnError {
  return Object.assign(new Error(message.slice(0, MAX_QUOTED_CHARS)), { retryable });
}

export function sessionGone(): TurnError {
  return Object.assign(new Error("The agent no longer knows this session."), { sessionGone: true });
}

/** Programs have no common code for an unknown session, and any other failure must not cost it its memory. */
const NO_SESSION = [
  /(no such|unknown|invalid) (session|thread)( ?id(entifier)?\b| \S*\d|(?![ _-]?[a-z]))/i,
  /no (previous )?(session|conversation|rollout)s? found/i,
  /(session|thread|chat)( with)?( id)?:?( \S*[\d_-]\S*)? ?(was )?(not ?found|does not exist)/i,
];

export function saysSessionIsGone(words: string): boolean {
  return NO_SESSION.some((wording) => wording.test(words.slice(-MAX_QUOTED_CHARS)));
}

/** For a program that was asked to reopen a session, and answered with these words. */
export function notReopened(words: string): TurnError {
  if (saysSessionIsGone(words)) return sessionGone();
  return reported(
    `It could not reopen its session, which is kept. If this goes on, start a new one. It said: ${words}`,
  );
}

export function exitError({ code, signal, stderr }: Awaited<Program["exit"]>): SallyportError {
  const how = code === null ? `was ended by ${signal}` : `exited with status ${code}`;
  const when = code === 0 ? " before it finished its turn" : "";
  const message = `The agent ${how}${when}.${stderr && ` It said: ${stderr}`}`;
  return new SallyportError(code === 0 ? "upstream_error" : "exit_nonzero", message);
}
