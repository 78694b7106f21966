import { createRoute } from "@hono/zod-openapi";
import { configVersionSchema, gatewayConfigSchema } from "#protocol/config/config.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { directoryOf } from "../objects.ts";
import { operatorOnly } from "./auth.ts";
import { json, jsonBody, refusals, router } from "./router.ts";

export const configRoutes = router();

configRoutes.openapi(
  createRoute({
    method: "put",
    path: "/api/config",
    summary: "Store a new version of the gateway's config",
    middleware: operatorOnly,
    request: { body: jsonBody(gatewayConfigSchema) },
    responses: { 200: json(configVersionSchema, "The version in force"), ...refusals },
  }),
  async (c) => {
    const pushed = await directoryOf(c.env).pushConfig(c.req.valid("json"), c.var.caller.id);
    await refreshDeployment(c.env);
    return c.json(pushed, 200);
  },
);
