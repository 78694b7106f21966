import "./zod-setup.ts";
import { app } from "./api/app.ts";
import type { Env } from "./env.ts";

export { Conversation } from "./conversation/conversation.ts";
export { Directory } from "./directory/directory.ts";
export { Ledger } from "./ledger/ledger.ts";
export { Pool } from "./pool/pool.ts";

export default { fetch: app.fetch } satisfies ExportedHandler<Env>;
