/** Works for Paperclip's `http` adapter, which discards our answer: the outbox writes the result back to the issue. */
import { z } from "zod";
import type { Hook, PaperclipPreset } from "#protocol/config/hooks.ts";
import { messageOf } from "#protocol/errors.ts";
import { hasEnded } from "#protocol/run.ts";
import type { PaperclipDestination } from "../../exits/paperclip.ts";
import { ledgerOf } from "../../ledger/stub.ts";
import { log } from "../../log.ts";
import { conversationOf } from "../../objects/stub.ts";
import { submitRun, type Entrance } from "../../submit.ts";
import { validated, type RequestContext } from "../router.ts";
import { issueCall, park, type IssueCall } from "./paperclip-parking.ts";
import { fill } from "./payload.ts";

/** Paperclip gives up after 30 s on a URL that has a host name, and the issue must be parked before that. */
const HOLD_MS = 20_000;
const WRITE_BACK_CHECK_MS = 250;
const WRITE_BACK_CHECKS = 80;

/** Wakes that ask after earlier work. Starting a run for one would do that work again. */
const REMINDERS = new Set([
  "missing_issue_comment",
  "finish_successful_run_handoff",
  "run_liveness_continuation",
  "issue_monitor_due",
]);

/** These go into paths and headers. */
const idSchema = z.string().regex(/^[\w-]{1,128}$/);

/** What is not named here is dropped, and with it the token that Paperclip may send along. */
const wakeSchema = z.object({
  agentId: idSchema,
  runId: idSchema,
  context: z.object({
    issueId: idSchema.nullish(),
    wakeReason: z.string().nullish(),
    wakeCommentId: z.string().nullish(),
    paperclipTaskMarkdown: z.string().nullish(),
    paperclipIssue: z.looseObject({ title: z.string().nullish(), description: z.string().nullish() }).nullish(),
    paperclipWakeComment: z.looseObject({ body: z.string().nullish() }).nullish(),
  }),
});
type Wake = z.infer<typeof wakeSchema>;

function taskOf({ context }: Wake): string {
  const { paperclipTaskMarkdown, paperclipIssue: issue, paperclipWakeComment: comment } = context;
  return paperclipTaskMarkdown || [issue?.title, issue?.description, comment?.body].filter(Boolean).join("\n\n");
}

/** An agent that was only mentioned has no say over the issue. */
function ownsIssue({ context }: Wake): boolean {
  return context.wakeReason !== "issue_comment_mentioned";
}

/** An answer to a mention is not the issue's work, so an assignment does not join it. */
async function runUnderWay({ env, caller }: Entrance, session: string, wake: Wake): Promise<string | undefined> {
  const assigns = wake.context.wakeReason === "issue_assigned";
  const { items } = await ledgerOf(env).runs(caller, { identity: caller.id, limit: 200 });
  return items.find((run) => run.session === session && !hasEnded(run.status) && !(assigns && run.metadata?.mention))
    ?.id;
}

/** Paperclip wakes an agent again for an issue that it has not heard about, so only a new comment is new work then. */
async function runFor(
  entrance: Entrance,
  hook: Hook,
  preset: PaperclipPreset,
  wake: Wake,
): Promise<string | undefined> {
  const { issueId, wakeReason, wakeCommentId } = wake.context;
  if (!issueId) return undefined;
  const session = `paperclip:${issueId}`;
  const isReminder = REMINDERS.has(wakeReason ?? "");
  const underWay = wakeCommentId && !isReminder ? undefined : await runUnderWay(entrance, session, wake);
  const message = hook.message === undefined ? taskOf(wake) : fill(hook.message, wake);
  if (underWay || isReminder || !message) return underWay;
  const paperclip = {
    companyId: preset.company_id,
    agentId: wake.agentId,
    runId: wake.runId,
    issueId,
    closes: ownsIssue(wake),
  };
  const writeBack: PaperclipDestination = { url: preset.url, secret_env: preset.api_key_env, paperclip };
  const keyed = { ...entrance, writeBack, idempotencyKey: `${entrance.source}:${wake.runId}` };
  const metadata = paperclip.closes ? undefined : { mention: true };
  return (await submitRun(keyed, { agent: hook.agent, message, session, metadata, deliver: hook.deliver })).id;
}

/** Whether the run succeeded and all was written back. */
async function settled(c: RequestContext, runId: string): Promise<boolean> {
  // A hook has no token for `waitForEnd` to check again.
  const conversation = conversationOf(c.env, runId);
  const { status } = await conversation.follow(c.get("caller"), runId, Infinity, () => Promise.resolve(true));
  for (let checks = 0; checks < WRITE_BACK_CHECKS; checks++) {
    const { deliveries } = await conversation.receipt(c.get("caller"), runId);
    const state = deliveries.at(-1)?.state;
    if (state !== "pending") return status === "succeeded" && state === "sent";
    await scheduler.wait(WRITE_BACK_CHECK_MS);
  }
  return status === "succeeded";
}

async function leaveWaiting(call: IssueCall, outcome: Promise<boolean>): Promise<void> {
  await park(call);
  // A run that ended just then may have closed the issue before it was parked.
  if (await Promise.race([outcome, scheduler.wait(2 * WRITE_BACK_CHECK_MS)])) await call({ status: "done" });
}

/** Any answer ends Paperclip's run, so it is held until the comment is there, or as long as Paperclip allows. */
export async function answerWake(
  c: RequestContext,
  entrance: Entrance,
  hook: Hook,
  preset: PaperclipPreset,
  payload: unknown,
): Promise<Response> {
  const wake = validated(wakeSchema, payload);
  const runId = await runFor(entrance, hook, preset, wake);
  if (runId === undefined) return c.json({ ok: true, skipped: true });
  const outcome = settled(c, runId);
  const ok = await Promise.race([outcome, scheduler.wait(HOLD_MS)]);
  if (ok !== undefined) return c.json({ ok, runId }, ok ? 200 : 502);
  if (ownsIssue(wake)) {
    const call = issueCall(c.env, preset, wake.context.issueId ?? "", wake.runId);
    await leaveWaiting(call, outcome).catch((error: unknown) =>
      log("warn", "could not park a Paperclip issue", { run_id: runId, error: messageOf(error) }),
    );
  }
  return c.json({ ok: true, runId }, 202);
}
