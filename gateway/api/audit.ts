import type { Caller } from "#protocol/policy/caller.ts";
import { auditEntry } from "../ledger/entries.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { RequestContext } from "./router.ts";

export function audit(c: RequestContext, who: Caller, action: string, detail: string): Promise<void> {
  return ledgerOf(c.env).take([auditEntry({ identity: who.id, action, detail }, Date.now())]);
}
