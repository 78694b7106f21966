import { createHash } from "node:crypto";

/** The same on every machine that has the same config, wherever that machine keeps the agent's files. */
export function configHash(agent: object): string {
  const portable = JSON.stringify(agent, (key, value: unknown) => (key === "build" || key === "from" ? true : value));
  return createHash("sha256").update(portable).digest("hex").slice(0, 16);
}
