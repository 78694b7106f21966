/** The only place where names are looked up and connections are made. It applies no policy. */
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import net from "node:net";
import { addAbortSignal } from "node:stream";
import tls from "node:tls";
import { messageOf } from "#protocol/errors.ts";
import { type Destination, formatDestination, isAddress, parseDestination } from "#protocol/hosts.ts";
import { type Env, hostProxyFor, proxyAuthorization } from "./host-proxy.ts";
import { Refusal } from "./refusal.ts";
import { loadTrust, type Trust } from "./trust.ts";

const CONNECT_TIMEOUT_MS = 15_000;
const MAX_ADDRESSES_TRIED = 4;

export interface Network {
  resolve(name: string): Promise<string[]>;
  dial(address: string, port: number): Promise<net.Socket>;
}

/** `tcp` never goes through the machine's proxy. A tunnel counts as `https`. */
export type Scheme = "http" | "https" | "tcp";

export interface Route extends Destination {
  scheme: Scheme;
  /** Empty when only the machine's proxy can resolve the name. */
  addresses: string[];
  proxy: URL | undefined;
}

export function defaultPort(scheme: Scheme): number {
  return scheme === "https" ? 443 : 80;
}

export function endpointOf(url: URL): { destination: Destination; scheme: Scheme } {
  const scheme = url.protocol === "https:" ? "https" : "http";
  const destination = parseDestination(url.host, defaultPort(scheme));
  if (!destination) throw new Refusal(400, "the URL has no valid host");
  return { destination, scheme };
}

async function ready(socket: net.Socket, event: string, emitter: NodeJS.EventEmitter = socket): Promise<unknown[]> {
  const timer = setTimeout(() => socket.destroy(new Error("timed out")), CONNECT_TIMEOUT_MS);
  try {
    return (await once(emitter, event)) as unknown[];
  } finally {
    clearTimeout(timer);
  }
}

export const systemNetwork: Network = {
  async resolve(name) {
    return (await lookup(name, { all: true, order: "ipv4first" })).map(({ address }) => address);
  },
  async dial(address, port) {
    const socket = net.connect({ host: address, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 });
    await ready(socket, "connect");
    return socket;
  },
};

/** Whoever reads or writes the socket learns of its errors. Between two owners, one must not end the process. */
function owned<Socket extends net.Socket>(socket: Socket, signal: AbortSignal): Socket {
  socket.on("error", () => {});
  return addAbortSignal(signal, socket);
}

export class Outbound {
  readonly #env: Env;
  readonly #network: Network;
  #trust: Trust | undefined;

  constructor(env: Env, network: Network) {
    this.#env = env;
    this.#network = network;
  }

  get trust(): Trust {
    return (this.#trust ??= loadTrust(this.#env));
  }

  async route(destination: Destination, scheme: Scheme): Promise<Route> {
    const { host, port } = destination;
    const variable = scheme === "http" ? "HTTP_PROXY" : "HTTPS_PROXY";
    const proxy = scheme === "tcp" ? undefined : hostProxyFor(this.#env, destination, variable);
    const addresses = isAddress(host) ? [host] : await this.#network.resolve(host).catch(() => []);
    if (addresses.length === 0 && !proxy) throw new Refusal(502, `${host} could not be resolved`);
    return { host, port, scheme, addresses, proxy };
  }

  /** A byte stream to the route's destination. */
  async connect(route: Route, signal: AbortSignal): Promise<net.Socket> {
    if (route.proxy) return this.#tunnel(route, route.proxy, signal);
    let failure: unknown;
    for (const address of route.addresses.slice(0, MAX_ADDRESSES_TRIED)) {
      signal.throwIfAborted();
      try {
        return owned(await this.#network.dial(address, route.port), signal);
      } catch (error) {
        failure = error;
      }
    }
    throw new Refusal(502, `${formatDestination(route)} could not be reached: ${messageOf(failure)}`);
  }

  /** A connection to send HTTP requests on. Plain HTTP is handed to the machine's proxy, since many refuse to tunnel it. */
  async connectHttp(route: Route, signal: AbortSignal): Promise<net.Socket> {
    if (route.scheme === "https") return this.#secure(await this.connect(route, signal), route.host, signal);
    return route.proxy ? this.#connectToProxy(route.proxy, signal) : this.connect(route, signal);
  }

  async #secure(socket: net.Socket, host: string, signal: AbortSignal): Promise<net.Socket> {
    const options = { socket, host, secureContext: this.trust.context, rejectUnauthorized: true };
    const secured = owned(tls.connect(isAddress(host) ? options : { ...options, servername: host }), signal);
    await ready(secured, "secureConnect").catch((error: unknown) => {
      throw new Refusal(502, `TLS with ${host} failed: ${messageOf(error)}`);
    });
    return secured;
  }

  async #connectToProxy(proxy: URL, signal: AbortSignal): Promise<net.Socket> {
    const { destination, scheme } = endpointOf(proxy);
    const socket = await this.connect(await this.route(destination, "tcp"), signal);
    return scheme === "https" ? this.#secure(socket, destination.host, signal) : socket;
  }

  async #tunnel(route: Route, proxy: URL, signal: AbortSignal): Promise<net.Socket> {
    const socket = await this.#connectToProxy(proxy, signal);
    const path = formatDestination(route);
    const headers = { host: path, ...proxyAuthorization(proxy) };
    const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
    const [answer, , early] = (await ready(socket, "connect", asking)) as [IncomingMessage, unknown, Buffer];
    if (answer.statusCode !== 200) {
      socket.destroy();
      throw new Refusal(502, `the runner's own proxy answered ${answer.statusCode} for ${path}`);
    }
    if (early.length > 0) socket.unshift(early);
    return socket;
  }
}
