import type { ConfigVersion, GatewayConfig } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import type { Database } from "../durable/database.ts";
import { byteLength } from "../text.ts";

const KEPT_VERSIONS = 50;
const MAX_CONFIG_BYTES = 1_500_000;

export interface StoredConfig {
  version: number;
  record: string;
}

export function latestConfig(db: Database): StoredConfig | undefined {
  return db.first<StoredConfig>("SELECT version, record FROM configs ORDER BY version DESC LIMIT 1");
}

export function storeConfig(db: Database, config: GatewayConfig, by: string, now: number): ConfigVersion {
  const record = JSON.stringify(config);
  if (byteLength(record) > MAX_CONFIG_BYTES) {
    throw new SallyportError("too_large", `The gateway's part of the config is over ${MAX_CONFIG_BYTES} bytes.`);
  }
  const latest = latestConfig(db);
  if (latest?.record === record) return { version: latest.version, changed: false };
  const version = (latest?.version ?? 0) + 1;
  db.run("INSERT INTO configs VALUES (?, ?, ?, ?)", version, record, by, now);
  db.run("DELETE FROM configs WHERE version <= ?", version - KEPT_VERSIONS);
  return { version, changed: true };
}
