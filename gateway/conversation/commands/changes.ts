/** Commands that show and take back what a session has done. */
import { SallyportError } from "#protocol/errors.ts";
import { ownsRun } from "#protocol/policy/caller.ts";
import { sizeInWords } from "../../channels/attachments.ts";
import { clip, inlineCode } from "../../text.ts";
import type { Context } from "../context.ts";
import { chatOf, seatOf } from "../inbox/chat-turn.ts";
import { feedAudit } from "../ledger-feed.ts";
import { postNotice } from "../outbox/post.ts";
import { findRun, saveRun, textOf, unfinishedRuns } from "../runs/store.ts";
import { currentSession, holdsMemoryOf, saveSession, type Session } from "../sessions/sessions.ts";
import { misuse, type Command } from "./command.ts";

const QUOTED_CHARS = 80;
const START_AFRESH = "`!new` starts a session in which the agent remembers nothing.";

function isBusy(context: Context, session: Session | undefined): boolean {
  return session !== undefined && unfinishedRuns(context).some((run) => run.session?.key === session.key);
}

function whyNothingToUndo(session: Session | undefined): string {
  if (session?.undone) return `\`!undo\` goes back one turn only, and that turn is already undone. ${START_AFRESH}`;
  if (session?.saved) return `No earlier state of this session is stored, so nothing was undone. ${START_AFRESH}`;
  return "There is nothing to undo: no turn has been saved in this session.";
}

function goBack(
  context: Context,
  session: Session,
  { turns, seen, saved, run: id }: NonNullable<Session["before"]>,
): void {
  saveSession(context, { ...session, turns, seen, saved, before: undefined, undone: session.saved?.state ?? {} });
  context.effects.record("tidy_session", session.key);
  const run = findRun(context, id);
  if (run) saveRun(context, { ...run, undone: true });
}

export const undo: Command = {
  usage: "!undo",
  summary: "Go back to the session as it was before the last turn",
  run(visit, _words, rest) {
    if (rest) throw misuse(this);
    const { context, caller } = visit;
    const seat = seatOf(visit);
    const agent = inlineCode(seat.agent.id);
    if (!holdsMemoryOf(seat.agent)) return `${agent} keeps its own memory, so a turn cannot be undone from here.`;
    const session = currentSession(context, seat);
    if (isBusy(context, session))
      return "Nothing was undone, as a turn of this session is running or waiting. Let it end or `!stop` it, then send `!undo` again.";
    const before = session?.before;
    if (!before) return whyNothingToUndo(session);
    if (!ownsRun(caller, before.sender, seat.agent.id))
      throw new SallyportError(
        "forbidden",
        `Only its sender, ${inlineCode(before.sender)}, or an operator may undo the last turn.`,
      );
    if (caller.id !== before.sender)
      feedAudit(context, {
        identity: caller.id,
        action: "run.undone",
        detail: `a run of ${before.sender}`,
        run_id: before.run,
      });
    goBack(context, session, before);

    // The turn is named, since later ones may have crashed, been asked on the side or saved nothing.
    const message = clip(textOf(context, before.run, "message").trim(), QUOTED_CHARS);
    return [
      `Undid the last turn that was saved${message ? `: ${inlineCode(message)}` : ""}.`,
      before.turns === 0
        ? `The session with ${agent} is empty again.`
        : `The session with ${agent} is as it was before that turn.`,
      seat.agent.repos.length > 0 && "If that turn pushed anything, it stays on the branch until a later turn pushes.",
    ]
      .filter(Boolean)
      .join(" ");
  },
};

export const diff: Command = {
  usage: "!diff",
  summary: "Send the session's changes so far",
  run(visit, _words, rest) {
    if (rest) throw misuse(this);
    const { context } = visit;
    const seat = seatOf(visit);
    const session = currentSession(context, seat);
    const patch = session?.saved?.patch;
    const unfinished = isBusy(context, session) ? " The turn that has not ended yet is not counted." : "";
    if (!patch) {
      if (seat.agent.repos.length === 0)
        return `${inlineCode(seat.agent.id)} works on no repository, so there are no changes to send.`;
      if (!session?.saved || patch === null) return `This session has no changes.${unfinished}`;
      return "There is no patch to send: this session has no repository, or an older runner saved its last turn.";
    }
    const { file_bytes } = seat.limits;
    if (patch.size > file_bytes) {
      const sizes = `${sizeInWords(patch.size)}, and a file may have ${sizeInWords(file_bytes)}`;
      return `This session's changes are too large to send: they have ${sizes}. They are still kept. Ask the agent for a part of them.`;
    }
    const author = { ...seat, origin: visit.origin };
    postNotice(context, author, chatOf(visit), `This session's changes so far.${unfinished}`, {
      patch: { ...patch, session: session.key },
    });
    return undefined;
  },
};
