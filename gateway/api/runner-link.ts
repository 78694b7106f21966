/** What a runner does with its own token: connect to its pool, and start a job that it was offered. */
import { nameSchema } from "#protocol/config/fields.ts";
import type { TokenInfo } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { startRequestSchema, type Job } from "#protocol/job.ts";
import { infoOf } from "../artifacts/keys.ts";
import { conversationKeyIn } from "../durable/rpc.ts";
import { ledgerOf } from "../ledger/stub.ts";
import { requesterOf } from "./requester.ts";
import { conversationOf } from "../objects/stub.ts";
import { bearerOf } from "./auth.ts";
import { limitBody } from "./body-limits.ts";
import { readJson, router, type RequestContext } from "./router.ts";
import { attemptToken } from "./runner-attempt.ts";

export async function requireRunner(c: RequestContext): Promise<TokenInfo | undefined> {
  const { kind, token } = await bearerOf(c);
  if (kind !== "runner") {
    throw new SallyportError(
      "unauthorized",
      "That is not a runner's token.",
      "Set SALLYPORT_RUNNER_TOKEN as the gateway has it.",
    );
  }
  return token;
}

export const runnerLinkRoutes = router();

runnerLinkRoutes.get("/runner/link", async (c) => {
  const token = await requireRunner(c);
  const pool = nameSchema.safeParse(c.req.query("pool") ?? "default").data;
  if (pool === undefined || c.req.header("upgrade")?.toLowerCase() !== "websocket") {
    throw new SallyportError("invalid_request", "This route takes a WebSocket, with the pool's name as `pool`.");
  }
  if (token && token.pool !== pool)
    throw new SallyportError("unauthorized", `This token is for the pool ${token.pool}.`);
  if (pool !== "default") c.executionCtx.waitUntil(ledgerOf(c.env).notePool(pool));
  const query = new URLSearchParams({ pool, ...(token && { token: token.id }) });
  return c.env.POOL.getByName(pool).fetch(`https://pool/?${query.toString()}`, { headers: { upgrade: "websocket" } });
});

runnerLinkRoutes.post(
  "/runner/runs/:id/start",
  limitBody(() => 4096),
  async (c) => {
    const token = await requireRunner(c);
    const id = c.req.param("id");
    const started = await conversationOf(c.env, id).start(id, await readJson(c, startRequestSchema), token?.pool);
    const { filesExpireAt: _filesExpireAt, files, asked, ...job } = started;
    const requester = asked && requesterOf(c.get("deployment"), id, asked);
    return c.json({ ...job, requester, files: files.map(infoOf), token: await attemptToken(c, started) } satisfies Job);
  },
);

runnerLinkRoutes.get("/runner/relay/:id{[0-9a-f]+}", async (c) => {
  await requireRunner(c);
  const id = c.req.param("id");
  return c.env.CONVERSATION.getByName(conversationKeyIn(id)).fetch(`https://conversation/${id}`, {
    headers: { upgrade: "websocket" },
  });
});
