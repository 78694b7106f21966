/**
 * The runner's own requests to a git host. They go through brokers like an agent's, for the host's proxy, the token
 * and its masking, but over connections that no container has an end of.
 */
import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { duplexPair, Readable } from "node:stream";
import { type BrokerConfig, egressConfigSchema } from "#protocol/config/egress.ts";
import { PATHS } from "#protocol/shim.ts";
import type { Egress } from "../egress/egress.ts";
import type { Site } from "./site.ts";

const MAX_ANSWER_CHARS = 1024 * 1024;

export interface ForgeRequest {
  broker: BrokerConfig;
  path: string;
  headers: OutgoingHttpHeaders;
  body: Iterable<Buffer> | AsyncIterable<Buffer>;
}

export interface ForgeAnswer {
  status: number;
  text: string;
}

export type Forge = (site: Pick<Site, "emit" | "transfer">, request: ForgeRequest) => Promise<ForgeAnswer>;

export function forgeThrough(egress: Egress): Forge {
  return async ({ emit, transfer: { signal } }, { broker, path, headers, body }) => {
    const plan = await egress.plan({ ...egressConfigSchema.parse({}), brokers: { FORGE: broker } }, PATHS.runner);
    const door = plan.open({
      emit,
      ask: ({ id }) => Promise.resolve({ id, allowed: false, reason: "only the broker is used" }),
    });
    const [near, far] = duplexPair();
    const source = Readable.from(body, { objectMode: false });
    try {
      far.once("close", () => near.push(null));
      door.accept(Number(new URL(plan.env.FORGE ?? "").port), far);
      const asking = request({ method: "POST", path, headers, signal, createConnection: () => near });
      source.on("error", (error) => asking.destroy(error)).pipe(asking.on("error", () => {}));
      const [response] = (await once(asking, "response")) as [IncomingMessage];
      let text = "";
      for await (const piece of response.setEncoding("utf8") as AsyncIterable<string>) {
        if ((text += piece).length > MAX_ANSWER_CHARS) break;
      }
      return { status: response.statusCode ?? 0, text };
    } finally {
      source.destroy();
      await door.close();
    }
  };
}
