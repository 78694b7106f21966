import { DurableObject } from "cloudflare:workers";
import type { ConfigVersion, GatewayConfig } from "#protocol/config/config.ts";
import { settle, type Settled } from "../durable/rpc.ts";
import { Store } from "../durable/store.ts";
import type { Env } from "../env.ts";
import { latestConfig, storeConfig, type StoredConfig } from "./configs.ts";
import { deploymentKeys, type DeploymentKeys } from "./keys.ts";
import { DIRECTORY_MIGRATIONS } from "./schema.ts";

/** All that a Worker needs to judge a request without asking again. */
export interface Snapshot {
  revision: number;
  config: StoredConfig | undefined;
  keys: DeploymentKeys;
}

export class Directory extends DurableObject<Env> {
  readonly #store = Store.of(this.ctx.storage, DIRECTORY_MIGRATIONS, {});

  /** Nothing, if the caller's revision is still the latest. */
  snapshot(known: number | undefined): Settled<Snapshot | undefined> {
    return settle(async () => {
      const { db } = this.#store.open();
      const keys = await deploymentKeys(db);
      const revision = db.first<{ value: number }>("SELECT value FROM revision")?.value ?? 0;
      return revision === known ? undefined : { revision, config: latestConfig(db), keys };
    });
  }

  pushConfig(config: GatewayConfig, by: string): Settled<ConfigVersion> {
    return this.#revise(() => storeConfig(this.#store.db, config, by, this.#store.now()));
  }

  /** For every change that a snapshot shows. */
  #revise<Value>(change: () => Value): Settled<Value> {
    return settle(() =>
      this.#store.open().db.transaction(() => {
        this.#store.db.run("UPDATE revision SET value = value + 1");
        return change();
      }),
    );
  }
}
