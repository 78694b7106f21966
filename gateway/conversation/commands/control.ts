/** Commands that act on runs under way. */
import type { Decision } from "#protocol/approval.ts";
import { SallyportError } from "#protocol/errors.ts";
import { ownsRun } from "#protocol/policy/caller.ts";
import { inlineCode } from "../../text.ts";
import { answerApproval } from "../approvals/approvals.ts";
import { pendingApprovals } from "../approvals/store.ts";
import type { ChatRequest } from "../inbox/chat-turn.ts";
import { advanceById } from "../runs/advance.ts";
import { waitOf } from "../runs/rules.ts";
import { unfinishedRuns } from "../runs/store.ts";
import { misuse, type Command } from "./command.ts";

export const stop: Command = {
  usage: "!stop [all]",
  summary: "Stop the current run, or all of yours",
  run({ store, caller, message }, _words, rest) {
    if (rest && rest.toLowerCase() !== "all") throw misuse(this);
    const runs = unfinishedRuns(store.db);
    const own = runs.filter((run) => ownsRun(caller, run.turn.identity, run.turn.agent.id));
    if (own.length === 0)
      return runs.length === 0 ? "Nothing is running." : "Only its sender or an operator may stop this run.";
    // Last first, so that stopping one never starts the next.
    for (const run of rest ? own.reverse() : own.slice(0, 1))
      advanceById(store, run.id, { type: "stop", by: caller.id });
    return message.awaitsAnswer ? "Stopping." : undefined;
  },
};

function decide({ store, caller }: ChatRequest, code: string | undefined, decision: Decision): string {
  const waiting = unfinishedRuns(store.db)
    .filter(waitOf)
    .flatMap((run) => pendingApprovals(store.db, run).map((approval) => ({ run, code: approval.code })));
  const [match, another] = waiting.filter((approval) => code === undefined || approval.code === code);
  if (!match) {
    throw new SallyportError(
      "not_found",
      code
        ? "No request with that code is waiting. It may be answered or expired."
        : "Nothing is waiting for approval.",
    );
  }
  if (another)
    throw new SallyportError(
      "conflict",
      `Say which: ${waiting.map((approval) => inlineCode(approval.code)).join(", ")}.`,
    );
  const { state, scope } = answerApproval(store, caller, match.run, match.code, decision);
  const verdict =
    state === "allowed" ? `Allowed ${inlineCode(match.code)} for this ${scope}` : `Denied ${inlineCode(match.code)}`;
  return `${verdict}, by ${inlineCode(caller.id)}.`;
}

export const approve: Command = {
  usage: "!approve [CODE] [session]",
  summary: "Allow what an agent asks, for this run or this session",
  run(request, words) {
    const lowered = words.map((word) => word.toLowerCase());
    const [code, extra] = lowered.filter((word) => word !== "session" && word !== "run");
    if (extra !== undefined) throw misuse(this);
    return decide(request, code, { decision: "allow", scope: lowered.includes("session") ? "session" : "run" });
  },
};

export const deny: Command = {
  usage: "!deny [CODE]",
  summary: "Refuse what an agent asks",
  run: (request, [code]) => decide(request, code?.toLowerCase(), { decision: "deny", scope: "run" }),
};
