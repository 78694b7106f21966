import { authenticate } from "../auth.ts";
import { router } from "../router.ts";
import { agentHook } from "./agent-hook.ts";

export const hookRoutes = router();

hookRoutes.post("/hooks/agent", authenticate, agentHook);
