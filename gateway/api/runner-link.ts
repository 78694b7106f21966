/** What a runner does with its own token: connect to its pool, and start a job that it was offered. */
import { nameSchema } from "#protocol/config/fields.ts";
import { SallyportError } from "#protocol/errors.ts";
import { startRequestSchema, type Job } from "#protocol/job.ts";
import { infoOf } from "../artifacts/keys.ts";
import { conversationOf } from "../objects.ts";
import { bearerOf } from "./auth.ts";
import { limitBody } from "./body-limits.ts";
import { readJson, router, type RequestContext } from "./router.ts";
import { attemptToken } from "./runner-attempt.ts";

async function requireRunner(c: RequestContext): Promise<void> {
  if ((await bearerOf(c)).kind !== "runner") {
    throw new SallyportError(
      "unauthorized",
      "That is not a runner's token.",
      "Set SALLYPORT_RUNNER_TOKEN as the gateway has it.",
    );
  }
}

export const runnerLinkRoutes = router();

runnerLinkRoutes.get("/runner/link", async (c) => {
  await requireRunner(c);
  const pool = nameSchema.safeParse(c.req.query("pool") ?? "default").data;
  if (pool === undefined || c.req.header("upgrade")?.toLowerCase() !== "websocket") {
    throw new SallyportError("invalid_request", "This route takes a WebSocket, with the pool's name as `pool`.");
  }
  return c.env.POOL.getByName(pool).fetch(`https://pool/?pool=${pool}`, { headers: { upgrade: "websocket" } });
});

runnerLinkRoutes.post(
  "/runner/runs/:id/start",
  limitBody(() => 4096),
  async (c) => {
    await requireRunner(c);
    const id = c.req.param("id");
    const started = await conversationOf(c.env, id).start(id, await readJson(c, startRequestSchema));
    const { filesExpireAt: _filesExpireAt, files, ...job } = started;
    return c.json({ ...job, files: files.map(infoOf), token: await attemptToken(c, started) } satisfies Job);
  },
);
