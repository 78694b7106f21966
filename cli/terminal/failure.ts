/** How a command ends when it cannot do its job. */
import { UnreachableError } from "#client/transport.ts";
import { messageOf, SallyportError, type ErrorDetail } from "#protocol/errors.ts";
import { ConfigError } from "../config/problems.ts";
import { note, printJson } from "./output.ts";

export const EXIT = { failed: 1, usage: 2, unreachable: 3, refused: 4, cancelled: 130 } as const;

function exitCodeFor(error: unknown): number {
  if (error instanceof UnreachableError) return EXIT.unreachable;
  if (!(error instanceof SallyportError)) return EXIT.failed;
  if ([400, 404, 413, 422].includes(error.status)) return EXIT.usage;
  return [401, 402, 403, 429].includes(error.status) ? EXIT.refused : EXIT.failed;
}

export function detailOf(error: unknown): ErrorDetail {
  if (error instanceof SallyportError) return error.detail;
  if (!(error instanceof UnreachableError)) return { code: "internal", message: messageOf(error) };
  return { code: "unreachable", message: error.message, hint: "Start it with `sallyport up`, or set SALLYPORT_URL." };
}

/** Says what went wrong, and returns the exit code. */
export function reportFailure(error: unknown, json: boolean): number {
  const detail = detailOf(error);
  if (json) printJson({ error: { ...detail, ...(error instanceof ConfigError && { problems: error.problems }) } });
  note(`error: ${detail.message}${detail.hint ? `\n${detail.hint}` : ""}`);
  return exitCodeFor(error);
}
