/** For the host that holds a chat platform's socket. Its events take the same way in as webhooks. */
import { usesSocket, type ChannelConfig } from "#protocol/config/channels.ts";
import type { Check } from "#protocol/diagnostics.ts";
import { SallyportError } from "#protocol/errors.ts";
import { PROOF_HEADER, proofSecretName, socketProof } from "#protocol/sockets.ts";
import { isRefusal } from "../channels/http.ts";
import { sameSecret } from "../channels/webhook.ts";
import { requireConfig } from "../directory/deployment.ts";
import { hostReports, linkHost } from "../directory/socket-hosts.ts";
import { secretsOf, type Env } from "../env.ts";
import { bodyBytesFor, limitBody } from "./body-limits.ts";
import { router } from "./router.ts";
import { requireRunner } from "./runner-link.ts";
import { takeReceived } from "./webhooks.ts";

/** How a channel's socket stands, by the word of the host whose turn it is. */
export async function socketState(
  env: Env,
  channel: string,
): Promise<{ connected: boolean; detail: string; problem?: string }> {
  const [holder, ...others] = await hostReports(env, channel);
  if (!holder) return { connected: false, detail: "No host holds its socket, so no message arrives." };
  const { connected, problem } = holder;
  const standing = connected ? "Connected." : problem ? "Not connected." : "Still connecting.";
  const spare = others.length > 0 && `Hosts that stand by: ${others.length}.`;
  return { connected, problem, detail: [standing, spare, problem].filter(Boolean).join(" ") };
}

export function checkSockets(env: Env, channels: ChannelConfig[]): Promise<Check[]> {
  return Promise.all(
    channels.filter(usesSocket).map(async (channel): Promise<Check> => {
      const { connected, detail, problem } = await socketState(env, channel.id);
      const check = { subject: `socket of ${channel.id}`, message: detail };
      if (connected) return { ...check, status: problem ? "warning" : "ok" };
      const fix = problem
        ? "Mend what the message names. The host's log has more."
        : `Run \`sallyport up\`, \`runner\` or \`sockets\` where ${proofSecretName(channel)} is set.`;
      return { ...check, status: "error", fix };
    }),
  );
}

export const socketRoutes = router();

socketRoutes.use("/sockets/:id/*", async (c, next) => {
  await requireRunner(c);
  requireConfig(c.get("deployment"));
  const id = c.req.param("id");
  const config = c.get("deployment").config.channels.find((channel) => channel.id === id);
  const name = config && proofSecretName(config);
  if (!name) {
    const message = `The gateway's config has no channel ${id} that uses a socket.`;
    throw new SallyportError("not_found", message, "Run `sallyport deploy`, or reload the gateway.");
  }
  const secret = secretsOf(c.env)(name);
  if (!(await sameSecret(c.req.header(PROOF_HEADER), secret && (await socketProof(id, secret))))) {
    const message = `The gateway does not have the same ${name} as this host.`;
    throw new SallyportError(
      "unauthorized",
      message,
      "Set it on both, then run `sallyport deploy` or reload the gateway.",
    );
  }
  await next();
});

socketRoutes.get("/sockets/:id/link", (c) => {
  if (c.req.header("upgrade")?.toLowerCase() !== "websocket")
    throw new SallyportError("invalid_request", "This route takes a WebSocket.");
  return linkHost(c.env, c.req.param("id"));
});

socketRoutes.post("/sockets/:id/events", limitBody(bodyBytesFor), async (c) => {
  const id = c.req.param("id");
  try {
    const received = await c
      .get("deployment")
      .channels.get(id)
      ?.receiveSocket?.(await c.req.text());
    if (!received) throw new SallyportError("not_found", "This kind of channel has no socket.");
    return await takeReceived(c, id, received);
  } catch (error) {
    // A host repeats an event without end, and the rest of its chat waits behind it.
    if (!isRefusal(error)) throw error;
    throw new SallyportError("invalid_request", `A question about it was refused: ${error.message}`);
  }
});
