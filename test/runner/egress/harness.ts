/** One run's egress, reached over multiplexed channels as the shim reaches it. Its dialler knows only the test's own servers. */
import { once } from "node:events";
import http from "node:http";
import { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import tls from "node:tls";
import { onTestFinished } from "vitest";
import { egressConfigSchema } from "#protocol/config/egress.ts";
import type { AgentEvent, ApprovalRequest } from "#protocol/events.ts";
import { Egress, type RunHooks } from "#runner/egress/egress.ts";
import { multiplexerOn, pipes } from "#test/support/multiplexers.ts";
import { type Dns, fakeInternet, internetCaFile, type Servers } from "./servers.ts";

interface Options {
  env?: Record<string, string | undefined>;
  dns?: Dns;
  servers?: Servers;
  ask?: RunHooks["ask"];
  tally?: RunHooks["tally"];
}

export interface Request {
  method?: string;
  headers?: http.OutgoingHttpHeaders;
  body?: string | Uint8Array;
}

export async function begin(socket: Duplex, path: string, { method, headers, body }: Request = {}) {
  const options = { method: method ?? (body ? "POST" : "GET"), path, headers, createConnection: () => socket };
  return (await once(http.request(options).end(body), "response"))[0] as http.IncomingMessage;
}

export async function send(socket: Duplex, path: string, request?: Request) {
  const response = await begin(socket, path, request);
  const bytes = await buffer(response);
  return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
}

export async function startRun(config: object, { env, dns = {}, servers = {}, ask, tally }: Options = {}) {
  const { network, lookups, dials } = fakeInternet(servers, dns);
  const events: AgentEvent[] = [];
  const questions: ApprovalRequest[] = [];
  const egress = new Egress({
    env: { NODE_EXTRA_CA_CERTS: internetCaFile, ...env },
    network,
  });
  const plan = await egress.plan(egressConfigSchema.parse(config), "/run/test", { agentId: "agent" });
  const run = plan.open({
    emit: (event) => events.push(event),
    ask: (request) => (questions.push(request), ask!(request)),
    tally,
  });

  const [inside, outside] = pipes();
  multiplexerOn(outside, (channel, port) => run.accept(Number(port), channel.answer()));
  const shim = multiplexerOn(inside);
  onTestFinished(async () => {
    await run.close();
    await setImmediate();
    shim.destroy(new Error("The test is over."));
  });

  /** The agent's socket. As the shim does, it is ended when the runner closes the channel. */
  const open = (port: number) => {
    const channel = shim.open(String(port));
    const socket: Duplex = new Duplex({
      read: () => channel.resume(),
      write: (chunk, _, done) => channel.write(chunk, () => done()),
      final: (done) => channel.end(() => done()),
      destroy: (error, done) => (channel.destroy(), done(error)),
    });
    channel.on("data", (chunk) => socket.push(chunk) || channel.pause());
    for (const event of ["end", "close"]) channel.on(event, () => socket.push(null));
    channel.on(
      "close",
      () => (channel.readableEnded && channel.writableEnded) || void setImmediate().then(() => socket.destroy()),
    );
    return socket.on("error", () => {});
  };
  const door = (variable: string) => open(Number(new URL(plan.env[variable]!).port));
  const connect = async (path: string) => {
    const asking = http.request({ method: "CONNECT", path, createConnection: () => door("HTTPS_PROXY") }).end();
    const [answer, socket, early] = (await once(asking, "connect")) as [http.IncomingMessage, Duplex, Buffer];
    if (early.length > 0) socket.unshift(early);
    return { status: answer.statusCode, reason: answer.statusMessage, socket };
  };
  /** Trusts what the container would. */
  const secure = async (authority: string, options: tls.ConnectionOptions = {}) => {
    const { socket, status, reason } = await connect(authority);
    if (status !== 200) throw new Error(reason);
    const host = authority.split(":")[0];
    const secured = tls.connect({ socket, host, servername: host, ca: plan.files[0]?.content, ...options });
    await once(secured, "secureConnect");
    return secured;
  };
  /** As a client that honours the proxy variables. */
  const visit = async (url: string, request: Request = {}) => {
    const [, scheme, host, path] = /^(\w+):\/\/([^/]+)(.*)$/.exec(url)!;
    const named = { ...request, headers: { host, ...request.headers } };
    if (scheme === "http") return send(door("HTTP_PROXY"), url, named);
    return send(await secure(host!.includes(":") ? host! : `${host}:443`), path || "/", named);
  };
  const statuses = () => events.flatMap((event) => (event.type === "status" ? event.message : []));
  /** Without a config, the agent is removed. */
  const reload = (latest: object | undefined) =>
    egress.reload(latest ? [{ id: "agent", ...egressConfigSchema.parse(latest) }] : []);
  return { plan, run, reload, open, door, connect, secure, visit, lookups, dials, events, questions, statuses };
}
