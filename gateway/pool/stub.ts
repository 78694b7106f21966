import { remote, type Remote } from "../durable/rpc.ts";
import type { Env } from "../env.ts";
import type { Pool } from "./pool.ts";

export function poolOf(env: Env, name: string): Remote<Pool> {
  return remote(env.POOL, name);
}
