/** What every group of routes is made with. */
import { OpenAPIHono, z, type RouteConfig, type RouteHandler } from "@hono/zod-openapi";
import type { Context } from "hono";
import { errorBodySchema, SallyportError } from "#protocol/errors.ts";
import type { Caller } from "#protocol/policy/caller.ts";
import type { Deployment } from "../directory/deployment.ts";
import type { Env } from "../env.ts";
import type { Entrance } from "../submit.ts";
import { clip } from "../text.ts";

export interface App {
  Bindings: Env;
  /** `caller` is set on the paths that `authenticate` guards. */
  Variables: { deployment: Deployment; caller: Caller };
}

export type RequestContext = Context<App>;

export function invalidRequest(error: z.ZodError): SallyportError {
  const problems = error.issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message));
  return new SallyportError("invalid_request", clip(problems.join("; "), 2000));
}

/** Refuses the request unless this part of it fits the schema. */
export function validated<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw invalidRequest(parsed.error);
  return parsed.data;
}

export function router(): OpenAPIHono<App> {
  return new OpenAPIHono<App>({
    defaultHook: (result) => {
      if (!result.success) throw invalidRequest(result.error);
    },
  });
}

interface JsonContent<Schema> {
  description: string;
  content: { "application/json": { schema: Schema } };
}

export function json<Schema extends z.ZodType>(schema: Schema, description: string): JsonContent<Schema> {
  return { description, content: { "application/json": { schema } } };
}

export function jsonBody<Schema extends z.ZodType>(schema: Schema): JsonContent<Schema> & { required: true } {
  return { ...json(schema, "The request"), required: true };
}

export const refusals = { "4XX": json(errorBodySchema, "The request was refused") };

type Method = RouteConfig["method"];

interface Route<
  Path extends string,
  Request extends RouteConfig["request"],
  Responses extends RouteConfig["responses"],
> extends Pick<RouteConfig, "middleware" | "security"> {
  summary: string;
  request?: Request;
  responses: Responses;
  handler: RouteHandler<{ method: Method; path: Path; request: Request; responses: Responses }, App>;
}

/**
 * Adds a route that the OpenAPI document describes. Any route may refuse, and the parameters in its path are plain
 * strings unless `request.params` says more.
 */
export function addRoute<
  Path extends string,
  Responses extends RouteConfig["responses"],
  Request extends RouteConfig["request"] = undefined,
>(routes: OpenAPIHono<App>, method: Method, path: Path, route: Route<Path, Request, Responses>): void {
  const { request, responses, handler, ...rest } = route;
  const names = path.match(/(?<=\{)\w+/g);
  const params = names ? z.object(Object.fromEntries(names.map((name) => [name, z.string()]))) : undefined;
  const config = { method, path, ...rest, request: { params, ...request }, responses: { ...responses, ...refusals } };
  // `Route` has checked the handler against the schemas. The library's types cannot follow them through a generic.
  routes.openapi(config as RouteConfig, handler as never);
}

export function originOf(c: RequestContext): string {
  return c.get("deployment").config.gateway.public_url ?? new URL(c.req.url).origin;
}

/** For routes that are not part of the described API. */
export async function readJson<Schema extends z.ZodType>(c: RequestContext, schema: Schema): Promise<z.output<Schema>> {
  const body: unknown = await c.req.json().catch(() => {
    throw new SallyportError("invalid_request", "The body is not JSON.");
  });
  return validated(schema, body);
}

export function entranceOf(c: RequestContext, source: string): Entrance {
  const { deployment, caller } = c.var;
  const idempotencyKey = c.req.header("idempotency-key") || undefined;
  return { env: c.env, deployment, caller, source, origin: originOf(c), idempotencyKey };
}
