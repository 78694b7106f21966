/** Everything that leaves one run's container. */
import { setMaxListeners } from "node:events";
import { addAbortSignal, type Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { EgressConfig, NetworkConfig } from "#protocol/config/egress.ts";
import type { AgentEvent } from "#protocol/events.ts";
import { type Destination, formatDestination, parseDestination } from "#protocol/hosts.ts";
import type { SandboxFacts } from "#protocol/receipt.ts";
import type { Authority } from "./authority.ts";
import { Brokers } from "./brokers/brokers.ts";
import { Tally } from "./brokers/tally.ts";
import type { Trouble } from "./brokers/trouble.ts";
import type { Tokens } from "./brokers/usage.ts";
import { Checkpoint } from "./checkpoint.ts";
import { ConnectionLimit, limitTo, type RunContext } from "./context.ts";
import type { Door } from "./doors.ts";
import { type Ask, Gate } from "./gate.ts";
import type { GitAccess } from "./git/access.ts";
import { GitHost } from "./git/host.ts";
import { GitProxy } from "./git/proxy.ts";
import { Grants } from "./grants.ts";
import { HttpClient } from "./http-client.ts";
import type { Outbound } from "./outbound.ts";
import { type Implied, PresetDesk } from "./presets/desk.ts";
import type { Presets } from "./presets/presets.ts";
import { Proxy } from "./proxy.ts";
import { Refusal } from "./refusal.ts";
import type { Secret } from "./secrets.ts";
import { serveHttp } from "./serve.ts";
import { Traffic } from "./traffic.ts";
import { tunnel } from "./tunnel.ts";

export interface RunHooks {
  emit: (event: AgentEvent) => void;
  ask: Ask;
  /** Where the brokers count model calls. */
  tally?: Tally;
  /** Opens nothing but the git proxy. */
  gitOnly?: boolean;
}

export interface RunSetup {
  network: NetworkConfig;
  doors: ReadonlyMap<number, Door>;
  secrets: readonly Secret[];
  git: GitAccess;
  presets: Presets;
  outbound: Outbound;
  authority: () => Promise<Authority>;
  /** Hides secrets. */
  mask: (text: string) => string;
}

export class RunEgress {
  /** For the runner's own requests, such as a push. The container reaches it only through `GitProxy`. */
  readonly git: GitHost;
  readonly presets: PresetDesk;
  readonly #gitProxy: GitProxy;
  readonly #setup: RunSetup;
  readonly #context: RunContext;
  readonly #checkpoint: Checkpoint;
  readonly #proxy: Proxy;
  readonly #brokers: Brokers;
  readonly #tally: Tally;
  readonly #ended = new AbortController();
  readonly #clients = new Set<Duplex>();
  readonly #turnedAway = new Set<Duplex>();
  /** `network.forward`, as the config has it now. */
  #forwarded: NetworkConfig["forward"];

  constructor(setup: RunSetup, hooks: RunHooks) {
    const { network, outbound } = setup;
    const { signal } = this.#ended;
    setMaxListeners(0, signal);
    const limited = limitTo(network.max_connections);
    const emit = (event: AgentEvent): unknown => signal.aborted || hooks.emit(event);
    const doors = hooks.gitOnly ? new Map([...setup.doors].filter(([, { kind }]) => kind === "git")) : setup.doors;
    this.#setup = { ...setup, doors };
    this.#forwarded = network.forward;
    this.#context = {
      outbound,
      signal,
      limited,
      connections: new ConnectionLimit(network.max_connections),
      // As many again may be idle.
      http: new HttpClient(
        (route, protocols) => limited(() => outbound.connectHttp(route, signal, protocols)),
        network.max_connections * 2,
      ),
      traffic: new Traffic(network.max_mb, emit, setup.mask),
      grants: new Grants(),
      usedSecrets: new Set(),
    };
    this.#checkpoint = new Checkpoint(this.#context, new Gate(network, outbound, hooks.ask), setup.secrets);
    this.presets = new PresetDesk(this.#context, setup.presets, network);
    this.#proxy = new Proxy(this.#context, this.#checkpoint, this.presets, setup.authority);
    this.#tally = hooks.tally ?? new Tally();
    this.#brokers = new Brokers(this.#context, this.#tally, (message) => emit({ type: "status", message }));
    this.git = new GitHost(this.#context, setup.git);
    this.#gitProxy = new GitProxy(this.#context, this.git);
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** From now on `latest` must allow what passes too, and what is under way is ended if it does not. Nothing is widened. */
  narrow(latest: EgressConfig & Implied): void {
    this.#checkpoint.narrow(latest);
    this.presets.narrow(latest);
    this.#brokers.narrow(latest.brokers);
    this.#forwarded = latest.network.forward;
    this.#context.grants.recheck();
  }

  /** Takes a connection that was made to a loopback port in the container. Neither argument is trusted. */
  accept(port: number, client: Duplex): void {
    const door = this.#setup.doors.get(port);
    if (!door || client.destroyed || this.#ended.signal.aborted) return void client.destroy();
    const release = this.#context.connections.take();
    if (!release) return this.#turnAway(port, door, client);
    client.once("close", release);
    this.#hold(this.#clients, client);
    switch (door.kind) {
      case "proxy":
        return this.#proxy.serve(client);
      case "broker":
        return serveHttp(client, (exchange) => this.#brokers.handle(door.broker, exchange));
      case "git":
        return serveHttp(client, (exchange) => this.#gitProxy.handle(exchange));
      case "local":
        return void this.#proxy.connect(client, door.destination).catch((error: unknown) => {
          Refusal.from(error).answerRaw(client);
        });
      case "forward":
        return void this.#forward(client, door.destination);
    }
  }

  facts(): Pick<SandboxFacts, "hosts" | "writes" | "refused" | "approved" | "secrets"> {
    const exposed = this.#setup.secrets.filter(({ expose }) => expose).map(({ name }) => ({ name, exposed: true }));
    const used = [...this.#context.usedSecrets].map((name) => ({ name, exposed: false }));
    const { hosts, requests } = this.#context.traffic;
    return { hosts, ...requests, secrets: [...exposed, ...used] };
  }

  /** Undefined if no broker saw a count. */
  usage(): Tokens | undefined {
    return this.#tally.tokens;
  }

  /** What was wrong with the last answer that a broker had. */
  trouble(): Trouble | undefined {
    return this.#brokers.trouble;
  }

  close(): Promise<void> {
    this.#tally.close();
    this.#ended.abort();
    for (const client of [...this.#clients, ...this.#turnedAway]) client.destroy();
    return Promise.resolve();
  }

  #hold(clients: Set<Duplex>, client: Duplex): void {
    clients.add(client);
    client.once("close", () => clients.delete(client));
  }

  #turnAway(port: number, door: Door, client: Duplex): void {
    const { refusal, most: limit } = this.#context.connections;
    this.#context.traffic.refuse("destination" in door ? door.destination : { host: `(${door.kind})`, port }, refusal);
    if (door.kind === "forward" || this.#turnedAway.size >= limit) return void client.destroy();
    this.#hold(this.#turnedAway, client);
    refusal.answerRaw(client);
  }

  async #forward(client: Duplex, destination: Destination): Promise<void> {
    const { outbound, traffic, signal, limited, grants } = this.#context;
    const check = (): void => {
      if (Object.values(this.#forwarded).some((target) => isDeepStrictEqual(parseDestination(target), destination)))
        return;
      throw new Refusal(403, `${formatDestination(destination)} is no longer in network.forward`);
    };
    try {
      traffic.checkLimit();
      await grants.during(check, async (revoked) => {
        const meter = traffic.allow(destination);
        const server = await limited(async () => outbound.connect(await outbound.route(destination, "tcp"), signal));
        await tunnel(client, addAbortSignal(revoked, server), meter);
      });
    } catch (error) {
      traffic.refuse(destination, error);
      client.destroy();
    }
  }
}
