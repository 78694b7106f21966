import { z } from "@hono/zod-openapi";
import { configVersionSchema, gatewayConfigSchema } from "#protocol/config/config.ts";
import { loopProblem } from "#protocol/config/endpoints.ts";
import { configHistorySchema, storedConfigSchema } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { BUILD } from "#protocol/version.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { directoryOf } from "../directory/stub.ts";
import { MixedBuilds, unlessUpgrading } from "../durable/builds.ts";
import { audit, notForAuditors, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, router } from "./router.ts";

export const configRoutes = router();

// `deploy` names the build that it uploaded. Another would drop or refuse the keys that it does not know.
configRoutes.put("/api/config", (c, next) => {
  if ((c.req.query("build") ?? BUILD) !== BUILD) throw new MixedBuilds();
  return next();
});

addRoute(configRoutes, "put", "/api/config", {
  summary: "Store a new version of the gateway's config",
  middleware: operatorOnly,
  request: { body: jsonBody(gatewayConfigSchema) },
  responses: { 200: json(configVersionSchema, "The version in force") },
  async handler(c) {
    for (const { id, upstream } of c.req.valid("json").agents) {
      const problem = upstream && loopProblem(upstream.endpoint, [c.req.url]);
      if (problem) throw new SallyportError("invalid_config", `The endpoint of ${id} ${problem}.`, "");
    }
    const pushed = await directoryOf(c.env).pushConfig(
      c.req.valid("json"),
      c.get("caller").id,
      new URL(c.req.url).origin,
    );
    await unlessUpgrading(refreshDeployment(c.env));
    if (pushed.changed) await audit(c, c.get("caller"), "config.pushed", `version ${pushed.version}`);
    return c.json(pushed, 200);
  },
});

addRoute(configRoutes, "get", "/api/config", {
  summary: "Read the config in force, or an earlier version",
  // The address of a callback may itself be a secret.
  middleware: notForAuditors,
  request: { query: z.object({ version: z.coerce.number().int().optional() }) },
  responses: { 200: json(storedConfigSchema, "The gateway's part of the config") },
  async handler(c) {
    const stored = await directoryOf(c.env).config(c.req.valid("query").version);
    if (!stored) throw new SallyportError("not_found", "The gateway has no such version of the config.");
    return c.json(stored, 200);
  },
});

addRoute(configRoutes, "get", "/api/config/versions", {
  summary: "List the versions of the config that are kept",
  middleware: operatorOnly,
  responses: { 200: json(configHistorySchema, "Newest first") },
  handler: async (c) => c.json({ versions: await directoryOf(c.env).configHistory() }, 200),
});
