/** The HTTP proxy of one run. */
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { type Destination, formatDestination, parseAuthority, parseDestination } from "#protocol/hosts.ts";
import type { Authority } from "./authority.ts";
import { type Opening, peekOpening } from "./client-hello.ts";
import type { RunContext } from "./context.ts";
import { type Exchange, forward, outgoingHead } from "./forwarder.ts";
import type { Gate } from "./gate.ts";
import { Masker } from "./masker.ts";
import { defaultPort, type Route, type Scheme } from "./outbound.ts";
import { hangUp, Refusal } from "./refusal.ts";
import { fillSecrets, type Secret, secretsFor } from "./secrets.ts";
import { serveHttp } from "./serve.ts";
import { tunnel } from "./tunnel.ts";

const ABSOLUTE_URL = /^(https?):\/\/([^/?#]*)\/?([^#]*)$/i;
const ESTABLISHED = "HTTP/1.1 200 Connection Established\r\n\r\n";
const TLS_ACCESS_DENIED = Buffer.from([0x15, 3, 3, 0, 2, 2, 49]);

class TlsRefusal extends Refusal {}

async function checkOpening(client: Duplex, host: string): Promise<Opening | undefined> {
  const opening = await peekOpening(client);
  if (opening?.kind === "malformed") throw new TlsRefusal(403, `the TLS handshake for ${host} could not be read`);
  if (opening?.kind === "tls" && opening.names.some((name) => parseAuthority(name)?.host !== host)) {
    throw new TlsRefusal(403, `the TLS name differs from the CONNECT host ${host}`);
  }
  return opening;
}

export class Proxy {
  readonly #run: RunContext;
  readonly #gate: Gate;
  readonly #secrets: readonly Secret[];
  readonly #authority: () => Promise<Authority>;

  constructor(run: RunContext, gate: Gate, secrets: readonly Secret[], authority: () => Promise<Authority>) {
    this.#run = run;
    this.#gate = gate;
    this.#secrets = secrets;
    this.#authority = authority;
  }

  serve(client: Duplex): void {
    serveHttp(
      client,
      (exchange) => this.#onRequest(exchange),
      async (authority) => {
        const destination = parseDestination(authority);
        if (!destination) throw new Refusal(400, "CONNECT needs a valid host:port");
        await this.connect(client, destination, () => client.write(ESTABLISHED));
      },
    );
  }

  /** Rejects only before `announce`, while the client can still be answered in HTTP. */
  async connect(client: Duplex, destination: Destination, announce?: () => void): Promise<void> {
    const { outbound, traffic, signal, limited } = this.#run;
    let carrying: Promise<void>;
    try {
      const route = await this.#admit(destination, "https");
      if (client.destroyed) return;
      if (secretsFor(this.#secrets, destination).length > 0) {
        announce?.();
        carrying = this.#open(client, destination);
      } else {
        const meter = traffic.allow(destination);
        const server = await limited(() => outbound.connect(route, signal));
        announce?.();
        carrying = tunnel(client, server, meter, () => checkOpening(client, destination.host));
      }
    } catch (error) {
      throw traffic.refuse(destination, error);
    }
    await carrying.catch((error: unknown) => {
      if (traffic.refuse(destination, error) instanceof TlsRefusal) hangUp(client, TLS_ACCESS_DENIED);
      else client.destroy();
    });
  }

  #admit(destination: Destination, scheme: Scheme): Promise<Route> {
    this.#run.traffic.checkLimit();
    return this.#run.limited(() => this.#gate.admit(destination, scheme));
  }

  /** Takes the server's place in a tunnel to a host that has a secret. */
  async #open(client: Duplex, destination: Destination): Promise<void> {
    const opening = await checkOpening(client, destination.host);
    if (!opening) return void client.destroy();
    const scheme = opening.kind === "tls" ? "https" : "http";
    let inner = client;
    if (scheme === "https") {
      const secureContext = await (await this.#authority()).contextFor(destination.host);
      if (client.destroyed) return;
      inner = new TLSSocket(client, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] });
      inner.on("error", () => client.destroy());
    }
    serveHttp(inner, async (exchange) => {
      const { url = "", headers } = exchange.request;
      const named = parseAuthority(headers.host ?? "");
      const { host, port } = destination;
      if (!url.startsWith("/") || named?.host !== host || (named.port ?? port) !== port) {
        const reason = `the request's Host differs from the CONNECT host ${formatDestination(destination)}`;
        throw this.#run.traffic.refuse(destination, new Refusal(403, reason));
      }
      await this.#pass(exchange, destination, scheme, url);
    });
  }

  async #onRequest(exchange: Exchange): Promise<void> {
    const [, written = "", authority = "", rest] = ABSOLUTE_URL.exec(exchange.request.url ?? "") ?? [];
    const scheme = written.toLowerCase() === "https" ? "https" : "http";
    const destination = parseDestination(authority, defaultPort(scheme));
    if (!destination) throw new Refusal(400, "this is a proxy: send CONNECT, or a whole http URL with a valid host");
    await this.#pass(exchange, destination, scheme, `/${rest}`);
  }

  async #pass(exchange: Exchange, destination: Destination, scheme: Scheme, path: string): Promise<void> {
    try {
      await this.#forward(exchange, await this.#admit(destination, scheme), path);
    } catch (error) {
      throw this.#run.traffic.refuse(destination, error);
    }
  }

  async #forward(exchange: Exchange, route: Route, path: string): Promise<void> {
    const { http, traffic, usedSecrets } = this.#run;
    exchange.signal.throwIfAborted();
    const secrets = secretsFor(this.#secrets, route);
    const given = outgoingHead(exchange.request, path, secrets.length > 0);
    const { head, used, encoded } = fillSecrets(given, secrets, route);
    const masker = new Masker([...secrets.map(({ value }) => value), ...encoded]);
    for (const name of used) usedSecrets.add(name);
    await forward(exchange, traffic.allow(route), async (body) => ({
      upstream: await http.send(route, head, body, exchange.signal),
      masker,
    }));
  }
}
