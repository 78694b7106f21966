/** What a conversation does for each kind of effect. Here the core meets its executors, its exits and the ledger. */
import { Bucket } from "../artifacts/bucket.ts";
import { expireOverdue } from "../conversation/approvals/asking.ts";
import { stopChildren } from "../conversation/delegation.ts";
import { awaitErasure, considerErasure } from "../conversation/erasure.ts";
import { pacerKey } from "../conversation/ids.ts";
import { prepareRun } from "../conversation/inbox/prepare.ts";
import { closeAlbums } from "../conversation/inbox/receive.ts";
import { forgetKeys } from "../conversation/inbox/submit.ts";
import { feedLedger } from "../conversation/ledger-feed.ts";
import { deliverNext } from "../conversation/outbox/deliver.ts";
import { forgetFailure } from "../conversation/outbox/failures.ts";
import type { PacerHost } from "../conversation/outbox/pacer.ts";
import { showProgress, type TakeTurn } from "../conversation/outbox/progress.ts";
import { react } from "../conversation/outbox/reactions.ts";
import { passOnEvents } from "../conversation/pulls/events.ts";
import { announcePull, type Peer, type PeerOf } from "../conversation/pulls/opener.ts";
import { deleteFollowed } from "../conversation/pulls/store.ts";
import { advanceById, checkDeadline } from "../conversation/runs/advance.ts";
import { findStarted } from "../conversation/runs/attempts.ts";
import { forgetRuns } from "../conversation/runs/expiry.ts";
import { deleteRun, findRun } from "../conversation/runs/store.ts";
import type { ConversationStore, EffectKind } from "../conversation/schema.ts";
import { forgetSession, tidySession } from "../conversation/sessions/sessions.ts";
import type { Deployment } from "../directory/deployment.ts";
import type { EffectHandler } from "../durable/effects.ts";
import { remote } from "../durable/rpc.ts";
import { containerExecutor, type Executor } from "../executors/executor.ts";
import type { UpstreamHost } from "../executors/upstream/call.ts";
import { driveUpstream } from "../executors/upstream/drive.ts";
import { upstreamExecutor } from "../executors/upstream/executor.ts";
import { senderFor } from "../exits/senders.ts";
import { secretsOf } from "../env.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { Run } from "../model/run.ts";
import { poolOf } from "../pool/stub.ts";

/** The object's parts are asked for at each effect, since its store is made with these handlers. */
export function effectHandlers(
  host: () => UpstreamHost,
  deployment: () => Promise<Deployment>,
): Record<EffectKind, EffectHandler> {
  const store = (): ConversationStore => host().store;
  const change = (work: (store: ConversationStore) => unknown): void => void store().transact(() => work(store()));
  const executorOf = ({ turn: { agent } }: Run): Executor =>
    agent.upstream ? upstreamExecutor(host(), agent.upstream) : containerExecutor(poolOf(host().env, agent.pool));
  const peerOf: PeerOf = (key) => remote<Peer>(host().env.CONVERSATION, key);
  const takeTurn: TakeTurn = async ({ channel, chat }, pace) =>
    remote<PacerHost>(host().env.CONVERSATION, await pacerKey(channel)).takeTurn(chat, pace);
  const expiry =
    (forget: (store: ConversationStore, subject: string) => number | void): EffectHandler =>
    (subject) => {
      const again = forget(store(), subject);
      considerErasure(store());
      return again;
    };

  return {
    async close_album(album) {
      const current = await deployment();
      change((own) => closeAlbums(own, current, "id", album));
    },
    prepare(runId, failures) {
      const { env } = host();
      const sources = { ledger: ledgerOf(env), bucket: env.FILES, secrets: secretsOf(env), deployment };
      return prepareRun(store(), sources, runId, failures);
    },
    async dispatch(runId) {
      const run = findRun(store().db, runId);
      if (run?.phase === "started") await executorOf(run).confirm?.(run);
      if (run?.phase !== "dispatched" || (await executorOf(run).start(run))) return;
      change((own) => advanceById(own, runId, { type: "runner_news", news: { kind: "no_runner" } }));
    },
    async nudge(runId) {
      const run = findStarted(store().db, runId);
      if (run) await executorOf(run).nudge(run);
    },
    async withdraw(runId) {
      const run = findRun(store().db, runId);
      if (run) await executorOf(run).withdraw(run);
    },
    drive: (runId) => driveUpstream(host(), runId),
    deadline: (runId) => checkDeadline(store(), runId),
    out_of_minutes: (runId) => change((own) => advanceById(own, runId, { type: "out_of_minutes" })),
    stop_children: (runId) => change((own) => stopChildren(own, runId)),
    expire_approvals: (runId) => expireOverdue(store(), runId),
    progress: async (runId) => showProgress(store(), (await deployment()).channels, takeTurn, runId),
    react: async (runId) => react(store(), (await deployment()).channels, runId),
    async deliver(lane) {
      const current = await deployment();
      return deliverNext(store(), lane, (message) => senderFor(store(), host().env, current, message));
    },
    feed_ledger: () => feedLedger(store(), ledgerOf(host().env)),
    announce_pull: (runId) => announcePull(store(), peerOf, runId),
    pass_on_events: async () => passOnEvents(store(), host().env, await deployment(), peerOf),
    tidy_session: (sessionKey) => tidySession(store().db, new Bucket(host().env), sessionKey),
    forget_session: expiry(forgetSession),
    forget_runs: expiry(forgetRuns),
    forget_run: expiry((_, runId) => change(({ db }) => deleteRun(db, runId))),
    forget_delivery: expiry(forgetFailure),
    forget_pull: expiry(({ db }, number) => deleteFollowed(db, Number(number))),
    forget_keys: expiry(forgetKeys),
    forget_choices: expiry(() => undefined),
    erase: () => awaitErasure(store()),
  };
}
