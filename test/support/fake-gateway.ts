import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { type VerifyClientCallbackAsync, type WebSocket, WebSocketServer } from "ws";
import { limitsSchema } from "#protocol/config/limits.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { AgentEvent } from "#protocol/events.ts";
import * as wire from "#protocol/job.ts";
import * as link from "#protocol/link.ts";
import { USER_AGENT } from "#protocol/version.ts";
import type { FakeFile } from "./platforms/platform.ts";

interface RunOptions extends Partial<
  Pick<wire.Job, "message" | "model" | "session" | "questions" | "requester" | "workspace">
> {
  limits?: Partial<wire.Job["limits"]>;
  files?: Record<string, Buffer>;
}

const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

function newRun(agent: string, { files = {}, limits, ...rest }: Omit<RunOptions, "plain">) {
  const id = randomUUID();
  const infos = Object.entries(files).map(([name, it]) => ({ name, type: "x/y", size: it.length, sha256: sha256(it) }));
  const job = { run_id: id, attempt: 1, token: id, agent, message: "", files: infos, ...rest };
  return {
    job: { ...job, limits: limitsSchema.parse(limits ?? {}) } satisfies wire.Job,
    inputs: Object.values(files),
    starts: 0,
    steerable: false,
    events: [] as AgentEvent[],
    uploads: [] as Buffer[],
    directives: { next: "continue", answers: [] } as wire.Directives,
    outcome: Promise.withResolvers<wire.Outcome>(),
    released: Promise.withResolvers<boolean>(),
  };
}

export type FakeGateway = Awaited<ReturnType<typeof startFakeGateway>>;

/** The gateway's side of the runner protocol alone, with its checks, for faults that the real one cannot be made to have. */
export async function startFakeGateway() {
  const token = "runner-token";
  const runs = new Map<string, ReturnType<typeof newRun>>();
  const blobs = new Map<string, Buffer>();
  const received: link.RunnerMessage[] = [];
  const faults = {
    silent: false,
    /** After how many bytes each of the next downloads breaks off. */
    cutsAfter: [] as number[],
    /** What each request waits for before it is looked at. */
    delay: (_request: IncomingMessage): Promise<unknown> | undefined => undefined,
    loseAnswer: (_request: IncomingMessage): boolean => false,
    /** What a proxy answers in the gateway's place, to the next requests or connections. */
    proxyAnswers: [] as { status: number; body: string }[],
  };
  let socket: WebSocket | undefined;
  const send = (message: link.PoolMessage) => socket?.send(JSON.stringify(message));

  function answer(request: IncomingMessage, body: Buffer): unknown {
    const [, , scope, name, last] = request.url!.split("/");
    const bearer = request.headers.authorization?.replace("Bearer ", "");
    const run = runs.get(scope === "runs" && bearer === token ? name : bearer!);
    if (!run) throw new SallyportError("conflict", "not this runner's");
    if (scope === "runs") {
      run.steerable = wire.startRequestSchema.parse(JSON.parse(body.toString())).steerable ?? false;
      run.starts++;
      return run.job;
    }
    if (name === "blobs" && request.method === "GET") return blobs.get(last);
    if (name === "blobs") return blobs.set(sha256(body).slice(0, 32), body) && { id: sha256(body).slice(0, 32) };
    if (name === "files") return run.inputs[Number(last)];
    if (name === "artifacts") {
      const described = request.headers[wire.SHA256_HEADER] === sha256(body) && request.headers["content-length"];
      if (!described) throw new Error("the checksum or length is wrong");
      run.uploads[Number(last)] = body;
      return {};
    }
    const { seq, events, outcome } = wire.reportSchema.parse(JSON.parse(body.toString()));
    if (body.length - Buffer.byteLength(JSON.stringify(outcome?.text ?? "")) > wire.MAX_REPORT_BYTES) {
      throw new Error("the report is too large");
    }
    if (seq > run.events.length) throw new Error("events are missing");
    run.events.push(...events.slice(run.events.length - seq));
    if (outcome) run.outcome.resolve(outcome);
    const isTaken = (id: string) => run.events.some((event) => event.type === "message" && event.id === id);
    const messages = run.directives.messages?.filter(({ id }) => !isTaken(id));
    return outcome ? { next: "over", answers: [] } : { ...run.directives, messages };
  }

  /** As behind Cloudflare's Browser Integrity Check, a request must name its program. */
  function proxyAnswerTo({ headers }: IncomingMessage) {
    return headers["user-agent"] === USER_AGENT
      ? faults.proxyAnswers.shift()
      : { status: 403, body: "error code: 1010" };
  }

  const server = createServer(async (request, response) => {
    const foreign = proxyAnswerTo(request);
    if (foreign) return void response.writeHead(foreign.status).end(foreign.body);
    try {
      await faults.delay(request);
      const result = answer(request, await buffer(request));
      const cut = Buffer.isBuffer(result) ? faults.cutsAfter.shift() : undefined;
      if (faults.loseAnswer(request)) request.socket.destroy();
      else if (cut !== undefined) response.write((result as Buffer).subarray(0, cut), () => request.socket.destroy());
      else if (Buffer.isBuffer(result)) response.end(result);
      else response.setHeader("content-type", "application/json").end(JSON.stringify(result));
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: { code: "invalid_request", message: String(error) } }));
    }
  });
  const verifyClient: VerifyClientCallbackAsync = ({ req }, done) => {
    const refusal = { error: { code: "unauthorized", message: "The token is not valid." } };
    const foreign = proxyAnswerTo(req);
    if (foreign) done(false, foreign.status, foreign.body);
    else done(req.headers.authorization === `Bearer ${token}`, 401, JSON.stringify(refusal));
  };
  new WebSocketServer({ server, verifyClient }).on("connection", (connected) => {
    socket = connected.on("message", (data: Buffer) => {
      if (data.toString() === link.PING) return faults.silent || connected.send(link.PONG);
      const message = link.runnerMessageSchema.parse(JSON.parse(data.toString()));
      received.push(message);
      if (message.type === "hello") send({ type: "welcome", version: "0" });
      if (message.type === "release") runs.get(message.run_id)?.released.resolve(message.finished);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  function offer(agent: string, options: RunOptions = {}) {
    const run = newRun(agent, options);
    const { run_id } = run.job;
    runs.set(run_id, run);
    send({ type: "offer", run_id, agent, offer: "1" });
    const direct = (directives: Partial<wire.Directives>) => {
      Object.assign(run.directives, directives);
      send({ type: "nudge", run_id });
    };
    /** Sends the running turn a message, and gives its id. */
    const steer = (text: string, { identity = "ada", files = [] as FakeFile[] } = {}) => {
      const id = randomUUID();
      const infos = files.map(({ name, type, bytes }) => {
        return { name, type, size: bytes.length, sha256: sha256(bytes), index: run.inputs.push(bytes) - 1 };
      });
      direct({ messages: [...(run.directives.messages ?? []), { id, identity, text, files: infos }] });
      return id;
    };
    const eventsOf = <Type extends AgentEvent["type"]>(type: Type) =>
      run.events.filter((event): event is AgentEvent & { type: Type } => event.type === type);
    const said = (type: "text" | "log") => run.events.map((it) => (it.type === type ? it.text : "")).join("");
    return Object.assign(run, {
      direct,
      steer,
      eventsOf,
      said,
      ended: run.outcome.promise,
      freed: run.released.promise,
    });
  }

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    token,
    received,
    blobs,
    faults,
    send,
    offer,
    /** Offers a job, and waits for its outcome and for its slot to be freed. */
    async run(agent: string, options?: RunOptions) {
      const run = offer(agent, options);
      if (!(await run.freed)) throw new Error(`The runner did not finish the run of ${agent}.`);
      return { ...run, ...(await run.ended) };
    },
    closeLink: (code: number, reason: string) => socket?.close(code, reason),
    stop() {
      socket?.terminate();
      server.close().closeAllConnections();
    },
  };
}
