/** Commands that show and take back what a session has done. */
import { SallyportError } from "#protocol/errors.ts";
import { ownsRun } from "#protocol/policy/caller.ts";
import type { Database } from "../../durable/database.ts";
import { clip, inlineCode, sizeInWords } from "../../text.ts";
import { chatOf, sessionKeyOf } from "../inbox/chat-turn.ts";
import { feedAudit } from "../ledger-feed.ts";
import { postNotice } from "../outbox/queue.ts";
import { advanceById } from "../runs/advance.ts";
import { textOf, unfinishedRuns } from "../runs/store.ts";
import type { ConversationStore } from "../schema.ts";
import { currentSession, holdsMemoryOf, saveSession, type Session } from "../sessions/sessions.ts";
import { misuse, type Command } from "./command.ts";

const QUOTED_CHARS = 80;
const START_AFRESH = "`!new` starts a session in which the agent remembers nothing.";

function isBusy(db: Database, session: Session | undefined): boolean {
  return session !== undefined && unfinishedRuns(db).some((run) => run.session?.key === session.key);
}

function whyNothingToUndo(session: Session | undefined): string {
  if (session?.undone) return `\`!undo\` goes back one turn only, and that turn is already undone. ${START_AFRESH}`;
  if (session?.saved) return `No earlier state of this session is stored, so nothing was undone. ${START_AFRESH}`;
  return "There is nothing to undo: no turn has been saved in this session.";
}

function goBack(
  store: ConversationStore,
  session: Session,
  { turns, seen, saved, run: id }: NonNullable<Session["before"]>,
): void {
  saveSession(store.db, { ...session, turns, seen, saved, before: undefined, undone: session.saved?.state ?? {} });
  store.effects.record("tidy_session", session.key);
  advanceById(store, id, { type: "undone" });
}

export const undo: Command = {
  usage: "!undo",
  summary: "Go back to the session as it was before the last turn",
  run(request, _words, rest) {
    if (rest) throw misuse(this);
    const { store, caller } = request;
    const sessionKey = sessionKeyOf(request);
    const agent = inlineCode(sessionKey.agent.id);
    if (!holdsMemoryOf(sessionKey.agent)) return `${agent} keeps its own memory, so a turn cannot be undone from here.`;
    const session = currentSession(store.db, sessionKey);
    if (isBusy(store.db, session))
      return "Nothing was undone, as a turn of this session is running or waiting. Let it end or `!stop` it, then send `!undo` again.";
    const before = session?.before;
    if (!before) return whyNothingToUndo(session);
    if (!ownsRun(caller, before.sender, sessionKey.agent.id))
      throw new SallyportError(
        "forbidden",
        `Only its sender, ${inlineCode(before.sender)}, or an operator may undo the last turn.`,
      );
    if (caller.id !== before.sender)
      feedAudit(store, {
        identity: caller.id,
        action: "run.undone",
        detail: `a run of ${before.sender}`,
        run_id: before.run,
      });
    goBack(store, session, before);

    // The turn is named, since later ones may have crashed, been asked on the side or saved nothing.
    const message = clip(textOf(store.db, before.run, "message").trim(), QUOTED_CHARS);
    return [
      `Undid the last turn that was saved${message ? `: ${inlineCode(message)}` : ""}.`,
      before.turns === 0
        ? `The session with ${agent} is empty again.`
        : `The session with ${agent} is as it was before that turn.`,
      sessionKey.agent.repos.length > 0 &&
        "If that turn pushed anything, it stays on the branch until a later turn pushes.",
    ]
      .filter(Boolean)
      .join(" ");
  },
};

export const diff: Command = {
  usage: "!diff",
  summary: "Send the session's changes so far",
  run(request, _words, rest) {
    if (rest) throw misuse(this);
    const { store } = request;
    const sessionKey = sessionKeyOf(request);
    const session = currentSession(store.db, sessionKey);
    const patch = session?.saved?.patch;
    const unfinished = isBusy(store.db, session) ? " The turn that has not ended yet is not counted." : "";
    if (!patch) {
      if (sessionKey.agent.repos.length === 0)
        return `${inlineCode(sessionKey.agent.id)} works on no repository, so there are no changes to send.`;
      if (!session?.saved || patch === null) return `This session has no changes.${unfinished}`;
      return "There is no patch to send: this session has no repository, or an older runner saved its last turn.";
    }
    const { file_bytes } = sessionKey.limits;
    if (patch.size > file_bytes) {
      const sizes = `${sizeInWords(patch.size)}, and a file may have ${sizeInWords(file_bytes)}`;
      return `This session's changes are too large to send: they have ${sizes}. They are still kept. Ask the agent for a part of them.`;
    }
    const author = { ...sessionKey, origin: request.origin };
    postNotice(store, author, chatOf(request), `This session's changes so far.${unfinished}`, {
      patch: { ...patch, session: session.key },
    });
    return undefined;
  },
};
