/** An ACP agent on stdio, whose turns are runs on the gateway. It asks its client for no file and no terminal. */
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import type { SallyportClient } from "#client/client.ts";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { RunRequest } from "#protocol/run.ts";
import { VERSION } from "#protocol/version.ts";
import { listenForSignals } from "../serve/signals.ts";
import { requestOf } from "./prompt.ts";
import { takeTurn } from "./turn.ts";

const INTERNAL_ERROR = -32603;

const GREETING: acp.InitializeResponse = {
  protocolVersion: acp.PROTOCOL_VERSION,
  agentInfo: { name: "sallyport", version: VERSION },
  agentCapabilities: {
    promptCapabilities: { image: true, audio: true, embeddedContext: true },
    sessionCapabilities: { resume: {} },
  },
};

function asRequestError(error: unknown): acp.RequestError {
  const detail = error instanceof SallyportError ? error.detail : undefined;
  return new acp.RequestError(INTERNAL_ERROR, [messageOf(error), detail?.hint].filter(Boolean).join(" "), detail);
}

/** Returns when the client has gone, and the runs that it left are stopped. */
export async function serveAcp(gateway: SallyportClient, target: Pick<RunRequest, "agent" | "model">): Promise<void> {
  const turns = new Set<{ sessionId: string; stop: AbortController; ended: Promise<unknown> }>();
  const connection = acp
    .agent({ name: "sallyport" })
    .onRequest("initialize", () => GREETING)
    // The gateway keeps the sessions, each under its caller, so there is nothing to open here.
    .onRequest("session/new", () => ({ sessionId: randomUUID() }))
    .onRequest("session/resume", () => ({}))
    .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client, signal }) => {
      const stop = new AbortController();
      const request = { ...target, ...requestOf(prompt), session: `acp:${sessionId}` };
      const ended = takeTurn(
        { gateway, client, sessionId, cancelled: AbortSignal.any([signal, stop.signal]) },
        request,
      );
      const turn = { sessionId, stop, ended };
      turns.add(turn);
      try {
        return { stopReason: await ended };
      } catch (error) {
        throw asRequestError(error);
      } finally {
        turns.delete(turn);
      }
    })
    .onNotification("session/cancel", ({ params }) => {
      for (const turn of turns) if (turn.sessionId === params.sessionId) turn.stop.abort();
    })
    .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));

  const leave = (count: number): void => (count > 1 ? process.exit(1) : connection.close());
  listenForSignals({ onStop: leave, onReload: () => leave(1) });
  await connection.closed;
  for (const { stop } of turns) stop.abort();
  await Promise.allSettled([...turns].map(({ ended }) => ended));
  process.stdin.destroy();
}
