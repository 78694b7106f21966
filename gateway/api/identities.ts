import { z } from "@hono/zod-openapi";
import { nameSchema } from "#protocol/config/fields.ts";
import { meSchema } from "#protocol/diagnostics.ts";
import {
  identityInfoSchema,
  identityListSchema,
  identityRequestSchema,
  pairingAnswerSchema,
  pairingListSchema,
} from "#protocol/directory.ts";
import { callerOf } from "#protocol/policy/caller.ts";
import { refreshDeployment } from "../directory/deployment.ts";
import { directoryOf } from "../directory/stub.ts";
import { afterChange, operatorOnly } from "./auth.ts";
import { addRoute, json, jsonBody, router } from "./router.ts";
import { acceptPairing } from "./senders.ts";

export const identityRoutes = router();

addRoute(identityRoutes, "get", "/api/me", {
  summary: "Read who the token stands for",
  responses: { 200: json(meSchema, "The caller") },
  handler: (c) => c.json({ ...callerOf(c.get("caller")), name: c.get("caller").name }, 200),
});

addRoute(identityRoutes, "get", "/api/identities", {
  summary: "List identities, from the config and from run time",
  middleware: operatorOnly,
  responses: { 200: json(identityListSchema, "Every identity") },
  handler: async (c) => c.json({ identities: (await refreshDeployment(c.env)).people.identities }, 200),
});

addRoute(identityRoutes, "post", "/api/identities", {
  summary: "Add an identity, or add groups and aliases to one",
  middleware: operatorOnly,
  request: { body: jsonBody(identityRequestSchema) },
  responses: { 200: json(identityInfoSchema, "The identity") },
  async handler(c) {
    const identity = await directoryOf(c.env).addIdentity(c.req.valid("json"));
    await afterChange(c, "identity.added", JSON.stringify(c.req.valid("json")));
    return c.json(identity, 200);
  },
});

addRoute(identityRoutes, "delete", "/api/identities/{id}", {
  summary: "Remove an identity that is not in the config, with its tokens and chat accounts",
  middleware: operatorOnly,
  request: { params: z.object({ id: nameSchema }) },
  responses: { 200: json(identityInfoSchema, "The identity that was removed") },
  async handler(c) {
    const identity = await directoryOf(c.env).removeIdentity(c.req.valid("param").id);
    await afterChange(c, "identity.removed", identity.id);
    return c.json(identity, 200);
  },
});

for (const [action, summary] of [
  ["disable", "Shut an identity out of chat, and stop its tokens, hooks and schedules"],
  ["enable", "Let a disabled identity in again"],
] as const) {
  addRoute(identityRoutes, "post", `/api/identities/{id}/${action}`, {
    summary,
    middleware: operatorOnly,
    request: { params: z.object({ id: nameSchema }) },
    responses: { 200: json(identityInfoSchema, "The identity") },
    async handler(c) {
      const identity = await directoryOf(c.env).setDisabled(c.req.valid("param").id, action === "disable");
      await afterChange(c, `identity.${action}d`, identity.id);
      return c.json(identity, 200);
    },
  });
}

addRoute(identityRoutes, "post", "/api/identities/{id}/unlink", {
  summary: "Forget an identity's account at the OpenID Connect provider, so that the next with its address is linked",
  middleware: operatorOnly,
  request: { params: z.object({ id: nameSchema }) },
  responses: { 200: json(identityInfoSchema, "The identity") },
  async handler(c) {
    const identity = await directoryOf(c.env).unlinkIdentity(c.req.valid("param").id);
    await afterChange(c, "identity.unlinked", identity.id);
    return c.json(identity, 200);
  },
});

addRoute(identityRoutes, "get", "/api/pairings", {
  summary: "List the unknown senders who wait to be accepted",
  middleware: operatorOnly,
  responses: { 200: json(pairingListSchema, "Oldest first") },
  handler: async (c) => c.json({ pairings: await directoryOf(c.env).pairings() }, 200),
});

addRoute(identityRoutes, "post", "/api/pairings/{code}/accept", {
  summary: "Accept a sender, as a new identity or as one that exists",
  middleware: operatorOnly,
  request: { body: jsonBody(pairingAnswerSchema) },
  responses: { 200: json(identityInfoSchema, "The sender's identity") },
  handler: async (c) => c.json(await acceptPairing(c, c.get("caller"), c.req.param("code"), c.req.valid("json")), 200),
});
