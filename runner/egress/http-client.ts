/** Sends requests along routes, keeping connections for reuse. It follows no redirect. */
import { Agent, type ClientRequestArgs, type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import type { Duplex, Readable } from "node:stream";
import { formatDestination } from "#protocol/hosts.ts";
import { proxyAuthorization } from "./host-proxy.ts";
import { defaultPort, type Route } from "./outbound.ts";

/** Below the 5 s after which many servers close an idle connection, so that none is reused as it closes. */
const IDLE_MS = 4000;

export interface RequestHead {
  method: string;
  /** With its query. */
  path: string;
  headers: IncomingHttpHeaders;
}

type RoutedArgs = ClientRequestArgs & { route: Route };

class RoutedAgent extends Agent {
  readonly #connect: (route: Route) => Promise<Duplex>;

  constructor(connect: (route: Route) => Promise<Duplex>, maxTotalSockets: number) {
    super({ keepAlive: true, timeout: IDLE_MS, maxTotalSockets });
    this.#connect = connect;
  }

  /** A connection is reused only for the addresses that it was made for. */
  override getName({ route }: RoutedArgs): string {
    return [route.scheme, formatDestination(route), ...route.addresses.toSorted()].join(" ");
  }

  override createConnection({ route }: RoutedArgs, done: (error: Error | null, socket: Duplex) => void): undefined {
    this.#connect(route).then((socket) => done(null, socket), done as (error: unknown) => void);
  }
}

export class HttpClient {
  readonly #agent: Agent;

  constructor(connect: (route: Route) => Promise<Duplex>, maxConnections: number) {
    this.#agent = new RoutedAgent(connect, maxConnections);
  }

  send(route: Route, head: RequestHead, body: Readable | Buffer, signal: AbortSignal): Promise<IncomingMessage> {
    const host = formatDestination(route, defaultPort(route.scheme));
    const proxy = route.scheme === "http" ? route.proxy : undefined;
    const headers = { ...head.headers, host, ...(proxy && proxyAuthorization(proxy)) };
    const path = proxy ? `http://${host}${head.path}` : head.path;
    const args: RoutedArgs = { agent: this.#agent, route, method: head.method, path, headers, signal };
    return new Promise((resolve, reject) => {
      const outgoing = request(args, resolve).on("error", reject);
      outgoing.on("close", () => reject(new Error(`${host} closed the connection without an answer`)));
      if (Buffer.isBuffer(body)) outgoing.end(body);
      else body.on("error", (error) => outgoing.destroy(error)).pipe(outgoing);
    });
  }
}
