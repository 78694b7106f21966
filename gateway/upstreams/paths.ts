import type { HttpAgent } from "#protocol/config/http-agent.ts";

/** `route` below the endpoint, less any beginning that the endpoint already ends with, such as `/v1` or `/webhook`. */
export function routeAt({ endpoint }: HttpAgent, route: string): string {
  const base = new URL(endpoint).pathname;
  const ends = [...route.matchAll(/(?<=.)(?:[/?]|$)/g)].map(({ index }) => index);
  return route.slice(ends.findLast((end) => base.endsWith(route.slice(0, end))) ?? 0);
}

/** The path below the endpoint that an upstream means by `url`. The host is ignored: many misstate their own. */
export function pathBelow({ endpoint }: HttpAgent, url: URL): string | undefined {
  const folder = new URL(endpoint).pathname.replace(/\/$/, "");
  return `${url.pathname}/`.startsWith(`${folder}/`) ? url.pathname.slice(folder.length) + url.search : undefined;
}
