/** Tells the sender of a turn that did not finish what is left of its work, and how to go on. */
import type { ErrorDetail } from "#protocol/errors.ts";
import { PATCH_NAME } from "#protocol/job.ts";
import type { Ending, RunRecord } from "./record.ts";

const PATCH = `\`${PATCH_NAME}\``;

function howToGoOn({ chat }: RunRecord, { code, hint = "" }: ErrorDetail): string {
  const message = chat ? "another message" : "another message in the same session";
  if (code === "over_budget") return `${hint} After that, ${message} goes on from there.`.trim();
  // The error's own advice is left out: whoever can simply go on needs no longer time limit.
  return `Send ${message} to go on from there${chat ? ", or `!undo` to drop this turn" : ""}.`;
}

function keptInSession(run: RunRecord, error: ErrorDetail, hasPatch: boolean): string[] {
  return [
    "The work so far is kept.",
    hasPatch ? `${PATCH} has this session's changes, and this turn pushed nothing.` : "",
    howToGoOn(run, error),
  ];
}

function keptInArtifacts({ session }: RunRecord, { artifacts }: Ending, hasPatch: boolean): string[] {
  const files =
    artifacts.length > 0 ? "The files made so far come with this answer." : "There are no files to show for it.";
  return [
    hasPatch ? `${PATCH} has the changes so far, and this turn pushed nothing.` : files,
    session
      ? "The session is as it was before this turn."
      : "This run had no session, so another message starts from the beginning.",
  ];
}

function notKept({ session, agent }: RunRecord, hasPatch: boolean): string[] {
  if (hasPatch && !session) return [`${PATCH} has the changes up to that point.`];
  if (hasPatch) {
    return [
      `${PATCH} has this session's changes up to that point.`,
      "The session itself is as it was before this turn, so another message goes on without this turn's work.",
    ];
  }
  const remembers = agent.capabilities.includes("sessions") || agent.repos.length > 0;
  if (!session || !remembers) return [];
  return ["This turn's work was not kept. Another message goes on from where the session was before it."];
}

/** The ending, with that as the beginning of its error's hint. */
export function withWhatIsLeft(run: RunRecord, ending: Ending): Ending {
  const { error, kept, artifacts } = ending;
  if (!error || run.startedAt === undefined || run.agent.upstream || run.agent.orchestration) return ending;
  const hasPatch = run.agent.repos.length > 0 && artifacts.some(({ name }) => name === PATCH_NAME);
  const sentences =
    kept === "session"
      ? keptInSession(run, error, hasPatch)
      : [...(kept ? keptInArtifacts(run, ending, hasPatch) : notKept(run, hasPatch)), error.hint];
  const hint = sentences.filter(Boolean).join(" ");
  return hint ? { ...ending, error: { ...error, hint } } : ending;
}
