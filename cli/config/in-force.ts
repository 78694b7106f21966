import type { SallyportClient } from "#client/client.ts";
import { gatewayConfigSchema, type GatewayConfig } from "#protocol/config/config.ts";
import type { StoredConfig } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { diff, type Change } from "./diff.ts";

/** Nothing, until the first push. */
export function configInForce(client: SallyportClient): Promise<StoredConfig | undefined> {
  return client.request<StoredConfig>("GET", "/api/config").catch((error: unknown) => {
    if (error instanceof SallyportError && ["not_found", "not_configured"].includes(error.code)) return undefined;
    throw error;
  });
}

export function changesTo(current: StoredConfig | undefined, config: GatewayConfig): Change[] {
  // Compared as the gateway would receive it, where a key that is undefined is absent.
  return diff(current?.config ?? gatewayConfigSchema.parse({ agents: [] }), JSON.parse(JSON.stringify(config)));
}
