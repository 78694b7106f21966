/** What every fake HTTP agent shares: a loopback server, the turns that reached its agent, and scripted faults. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { z } from "zod";

export const KEY = "made-up-upstream-key";
export const SECRET = "made-up-second-secret";

export interface TurnFile {
  name?: string;
  text: string;
}

/** `failure` is reported the way that this upstream does under HTTP 200. */
export type Ending = { text: string; files?: Required<TurnFile>[] } | { failure: string };

export interface Turn {
  id: string;
  text: string;
  /** Whatever the upstream would find this turn's memory by. */
  session?: string;
  /** What it was told of earlier turns, by an upstream with no memory. */
  history?: string[];
  files: TurnFile[];
  model?: string;
  stopped: boolean;
  ending?: Ending;
  ended: Promise<Ending>;
  end(ending: Ending): void;
}

export const json = (body: unknown, status = 200, headers = {}) => Response.json(body, { status, headers });

export abstract class FakeUpstream {
  url = "";
  gatewayUrl = "";
  turns: Turn[] = [];
  /** Requests that broke the upstream's rules. */
  refusals: string[] = [];
  paths: string[] = [];
  /** Happens to the request that brings the next turn. `drop` cuts the connection after the turn was taken. */
  fault?: "drop" | "redirect";
  /** While set, every request gets this status. */
  outage?: number;

  #server = createServer((request, response) => void this.#serve(request, response));
  #serial = 0;

  /** The agent's keys in `sallyport.toml`, but for its id. */
  abstract settings(): Record<string, unknown>;
  protected abstract handle(request: Request, path: string): Promise<Response>;

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  stop() {
    this.#server.close().closeAllConnections();
  }

  reset() {
    Object.assign(this, { turns: [], refusals: [], paths: [], fault: undefined, outage: undefined });
  }

  config(id: string, extra: Record<string, unknown> = {}) {
    const keys = Object.entries({ id, endpoint: this.url, ...this.settings(), ...extra });
    return `[[agents]]\n${keys.map(([key, value]) => `${key} = ${JSON.stringify(value)}`).join("\n")}\n`;
  }

  protected take(facts: Pick<Turn, "text" | "session" | "history" | "model"> & { files?: TurnFile[] }) {
    const fault = this.fault;
    this.fault = undefined;
    if (fault === "redirect") throw new Response(null, { status: 307, headers: { location: "/moved" } });
    const { promise: ended, resolve } = Promise.withResolvers<Ending>();
    const end = (ending: Ending) => resolve((turn.ending = ending));
    const turn: Turn = { id: `turn-${++this.#serial}`, files: [], stopped: false, ended, end, ...facts };
    this.turns.push(turn);
    if (fault === "drop") throw new Error("drop");
    return turn;
  }

  protected find(id: unknown) {
    return this.turns.find((turn) => turn.id === id);
  }

  protected requireKey(request: Request) {
    if (request.headers.get("authorization") !== `Bearer ${KEY}`) throw json({ error: "Unauthorized" }, 401);
  }

  /** An empty object is a probe, and so is refused without being held against the caller. */
  protected parse<Schema extends z.ZodType>(body: unknown, schema: Schema): z.output<Schema> {
    const { data, error } = schema.safeParse(body);
    if (!error) return data;
    if (JSON.stringify(body) !== "{}") this.refusals.push(z.prettifyError(error));
    throw json({ error: z.prettifyError(error) }, 400);
  }

  protected async callBack(url: string, token: string, body: object) {
    const response = await fetch(url, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    });
    if (!response.ok) this.refusals.push(`the callback got ${response.status}: ${await response.text()}`);
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse) {
    const hungUp = new AbortController();
    outgoing.on("close", () => outgoing.writableFinished || hungUp.abort());
    const body = await buffer(incoming);
    const { method, headers } = incoming as { method: string; headers: Record<string, string> };
    const request = new Request(this.url + incoming.url, { method, headers, body: body.length > 0 ? body : undefined });
    Object.defineProperty(request, "signal", { value: hungUp.signal });
    const { pathname } = new URL(request.url);
    this.paths.push(pathname);
    const response = this.outage
      ? json({ error: "Out of order" }, this.outage)
      : await this.handle(request, `${method} ${pathname}`).catch((thrown) => thrown);
    if (!(response instanceof Response)) {
      if (response.message !== "drop") this.refusals.push(String(response));
      return void outgoing.destroy();
    }
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    for await (const chunk of response.body ?? []) outgoing.write(chunk);
    outgoing.end();
  }
}

export function eventStream(frames: AsyncIterable<unknown>) {
  async function* encoded() {
    for await (const frame of frames)
      yield Buffer.from(`data: ${typeof frame === "string" ? frame : JSON.stringify(frame)}\n\n`);
  }
  return new Response(ReadableStream.from(encoded()), { headers: { "content-type": "text/event-stream" } });
}

/** For an upstream that is given its files as links in the text. */
export async function linkedFiles(text: string) {
  const links = [...text.matchAll(/^- (.+) \(.+\): (http:\/\/127\.0\.0\.1\S+)$/gm)];
  return Promise.all(links.map(async ([, name, url]) => ({ name, text: await (await fetch(url!)).text() })));
}
