import type { EffectHandler } from "../durable/effects.ts";
import { expireApprovals } from "./approvals/approvals.ts";
import type { Context, EffectKind } from "./context.ts";
import { stopChildren } from "./delegation/children.ts";
import { awaitErasure, considerErasure } from "./erasure.ts";
import { dispatchRun, nudgeExecutor, withdrawRun } from "./executors/dispatch.ts";
import { driveUpstream } from "./executors/upstream/drive.ts";
import { forgetKeys } from "./inbox/dedupe.ts";
import { prepareRun } from "./inbox/prepare.ts";
import { closeAlbum } from "./inbox/receive.ts";
import { feedLedger } from "./ledger-feed.ts";
import { deliverNext } from "./outbox/deliver.ts";
import { forgetFailure } from "./outbox/failures.ts";
import { showProgress } from "./outbox/progress.ts";
import { onOutOfMinutes } from "./runs/budget-stops.ts";
import { forgetRun, onDeadline } from "./runs/lifecycle.ts";
import { forgetSession, tidySession } from "./sessions/sessions.ts";

export function effectHandlers(context: () => Context): Record<EffectKind, EffectHandler> {
  const expiry =
    (forget: (context: Context, subject: string) => number | void): EffectHandler =>
    (subject) => {
      considerErasure(context());
      return forget(context(), subject);
    };
  return {
    close_album: (album) => closeAlbum(context(), album),
    prepare: (run, failures) => prepareRun(context(), run, failures),
    dispatch: (run) => dispatchRun(context(), run),
    drive: (run) => driveUpstream(context(), run),
    nudge: (run) => nudgeExecutor(context(), run),
    withdraw: (run) => withdrawRun(context(), run),
    deadline: (run) => onDeadline(context(), run),
    out_of_minutes: (run) => onOutOfMinutes(context(), run),
    stop_children: (run) => stopChildren(context(), run),
    expire_approvals: (run) => expireApprovals(context(), run),
    progress: (run) => showProgress(context(), run),
    deliver: (lane) => deliverNext(context(), lane),
    feed_ledger: () => feedLedger(context()),
    tidy_session: (session) => tidySession(context(), session),
    forget_session: expiry(forgetSession),
    forget_run: expiry(forgetRun),
    forget_delivery: expiry(forgetFailure),
    forget_keys: expiry(forgetKeys),
    erase: () => awaitErasure(context()),
  };
}
