/** Commands that act on runs under way. */
import type { Decision } from "#protocol/approval.ts";
import { SallyportError } from "#protocol/errors.ts";
import { ownsRun } from "#protocol/policy/caller.ts";
import { inlineCode } from "../../text.ts";
import { answerApproval } from "../approvals/approvals.ts";
import { pendingApprovals } from "../approvals/store.ts";
import type { Visit } from "../inbox/chat-turn.ts";
import { cancelRun } from "../runs/lifecycle.ts";
import { unfinishedRuns } from "../runs/store.ts";
import { misuse, type Command } from "./command.ts";

export const stop: Command = {
  usage: "!stop [all]",
  summary: "Stop the current run, or all of yours",
  run({ context, caller, message }, _words, rest) {
    if (rest && rest.toLowerCase() !== "all") throw misuse(this);
    const runs = unfinishedRuns(context);
    const own = runs.filter((run) => ownsRun(caller, run.identity, run.agent.id));
    if (own.length === 0)
      return runs.length === 0 ? "Nothing is running." : "Only its sender or an operator may stop this run.";
    // Last first, so that stopping one never starts the next.
    for (const run of rest ? own.reverse() : own.slice(0, 1)) cancelRun(context, run, caller.id);
    return message.awaitsAnswer ? "Stopping." : undefined;
  },
};

function decide({ context, caller }: Visit, code: string | undefined, decision: Decision): string {
  const waiting = unfinishedRuns(context)
    .filter((run) => run.waitingSince !== undefined)
    .flatMap((run) => pendingApprovals(context, run).map((approval) => ({ run, code: approval.code })));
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
  const { state, scope } = answerApproval(context, caller, match.run, match.code, decision);
  const verdict =
    state === "allowed" ? `Allowed ${inlineCode(match.code)} for this ${scope}` : `Denied ${inlineCode(match.code)}`;
  return `${verdict}, by ${inlineCode(caller.id)}.`;
}

export const approve: Command = {
  usage: "!approve [CODE] [session]",
  summary: "Allow what an agent asks, for this run or this session",
  run(visit, words) {
    const lowered = words.map((word) => word.toLowerCase());
    const [code, extra] = lowered.filter((word) => word !== "session" && word !== "run");
    if (extra !== undefined) throw misuse(this);
    return decide(visit, code, { decision: "allow", scope: lowered.includes("session") ? "session" : "run" });
  },
};

export const deny: Command = {
  usage: "!deny [CODE]",
  summary: "Refuse what an agent asks",
  run: (visit, [code]) => decide(visit, code?.toLowerCase(), { decision: "deny", scope: "run" }),
};
