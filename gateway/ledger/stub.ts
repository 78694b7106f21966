import { remote, type Remote } from "../durable/rpc.ts";
import type { Env } from "../env.ts";
import type { Ledger } from "./ledger.ts";

export function ledgerOf(env: Env): Remote<Ledger> {
  return remote<Ledger>(env.LEDGER, "ledger", ["admitUpload"]);
}
