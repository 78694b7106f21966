import { auditRefusals, authenticate } from "../auth.ts";
import { router } from "../router.ts";
import { agentHook } from "./agent-hook.ts";
import { namedHook } from "./named-hook.ts";
import { replyHook } from "./reply-hook.ts";

export const hookRoutes = router();

hookRoutes.post("/hooks/agent", authenticate, agentHook);
hookRoutes.post("/hooks/reply", replyHook);
hookRoutes.post("/hooks/:name", auditRefusals, namedHook);
