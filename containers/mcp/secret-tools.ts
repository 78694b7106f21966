/** What `sallyport-secrets` tells a shell, for an agent that has tools instead. */
import type { ToolListing } from "#protocol/tools.ts";
import { listSecrets, referenceTo } from "../tools/secrets.ts";

export const SECRET_TOOLS: (ToolListing & { call(input: { name?: unknown }): string })[] = [
  {
    name: "list_secrets",
    description: "Lists the names of the secrets that you may use, and where each works.",
    inputSchema: { type: "object", properties: {} },
    call: () => listSecrets() || "You have no secrets.",
  },
  {
    name: "secret_reference",
    description: "Gives the placeholder to send in place of a secret. The proxy puts the value in.",
    inputSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
    call: ({ name }) => referenceTo(String(name)),
  },
];
