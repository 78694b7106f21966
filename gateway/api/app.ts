import { SallyportError } from "#protocol/errors.ts";
import { BUILD, VERSION } from "#protocol/version.ts";
import { currentDeployment, requireConfig } from "../directory/deployment.ts";
import { a2aRoutes } from "./a2a/routes.ts";
import { authenticate } from "./auth.ts";
import { bodyBytesFor, limitBody } from "./body-limits.ts";
import { channelRoutes } from "./channels.ts";
import { configRoutes } from "./config.ts";
import { consoleRoutes } from "./console/routes.ts";
import { conversationRoutes } from "./conversations.ts";
import { diagnosticRoutes } from "./diagnostics.ts";
import { errorResponse } from "./errors.ts";
import { fileRoutes } from "./files.ts";
import { hookRoutes } from "./hooks/routes.ts";
import { identityRoutes } from "./identities.ts";
import { ledgerRoutes } from "./ledger.ts";
import { messageRoutes } from "./messages.ts";
import { metricRoutes } from "./metrics.ts";
import { openAiRefusal } from "./openai/errors.ts";
import { allowListedOrigins, openAiRoutes } from "./openai/routes.ts";
import { outboxRoutes } from "./outbox.ts";
import { remoteAgentRoutes } from "./remote-agents.ts";
import { router, type RequestContext } from "./router.ts";
import { runnerAttemptRoutes } from "./runner-attempt.ts";
import { runnerLinkRoutes } from "./runner-link.ts";
import { runnerRoutes } from "./runners.ts";
import { runRoutes } from "./runs.ts";
import { scheduleRoutes } from "./schedules.ts";
import { socketRoutes } from "./sockets.ts";
import { tokenRoutes } from "./tokens.ts";
import { webhookRoutes } from "./webhooks.ts";

const ROUTES = [
  runRoutes,
  messageRoutes,
  conversationRoutes,
  fileRoutes,
  runnerRoutes,
  configRoutes,
  tokenRoutes,
  identityRoutes,
  remoteAgentRoutes,
  ledgerRoutes,
  outboxRoutes,
  metricRoutes,
  diagnosticRoutes,
  channelRoutes,
  consoleRoutes,
  openAiRoutes,
  hookRoutes,
  a2aRoutes,
  scheduleRoutes,
  webhookRoutes,
  socketRoutes,
  runnerLinkRoutes,
  runnerAttemptRoutes,
];

export const app = router();

app.get("/healthz", (c) => c.json({ ok: true, version: VERSION, build: BUILD }));

app.use(async (c, next) => {
  c.set("deployment", await currentDeployment(c.env));
  await next();
});

app.get("/readyz", (c) => {
  requireConfig(c.get("deployment"));
  return c.json({ ok: true, version: VERSION, build: BUILD });
});

// A browser's preflight carries no token.
app.use("/v1/*", allowListedOrigins);

// Whole prefixes are guarded, so that a new route is closed from the start.
for (const prefix of ["/api/*", "/v1/*", "/a2a/*"]) app.use(prefix, authenticate, limitBody(bodyBytesFor));
for (const prefix of ["/channels/*", "/hooks/*"]) app.use(prefix, limitBody(bodyBytesFor));

for (const routes of ROUTES) app.route("/", routes);

app.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
// `doc31` would answer a failure with an empty object, and log nothing.
app.get("/api/openapi.json", (c) =>
  c.json(
    app.getOpenAPI31Document({
      openapi: "3.1.0",
      info: { title: "Sallyport", version: VERSION },
      security: [{ token: [] }],
    }),
  ),
);

function refuse(error: unknown, c: RequestContext): Response {
  return c.req.path.startsWith("/v1/") ? openAiRefusal(error, c) : errorResponse(error, c);
}

app.notFound((c) => refuse(new SallyportError("not_found", `There is no route for ${c.req.method} here.`), c));
app.onError(refuse);
