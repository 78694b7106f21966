/**
 * The least that storing can cost in the same workerd, on the same disk. A webhook is one row in its chat's Durable
 * Object, and a PUT is one object in R2, checked against its SHA-256.
 */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { readManifest } from "#cli/host/manifest.ts";

const SCRIPT = `
  import { DurableObject } from "cloudflare:workers";
  export class Inbox extends DurableObject {
    constructor(ctx, env) {
      super(ctx, env);
      ctx.storage.sql.exec("CREATE TABLE IF NOT EXISTS updates (body TEXT)");
    }
    store(body) {
      this.ctx.storage.sql.exec("INSERT INTO updates VALUES (?)", body);
    }
  }
  export default {
    async fetch(request, env) {
      if (request.method === "PUT") {
        await env.FILES.put(crypto.randomUUID(), request.body, { sha256: request.headers.get("sha256") });
        return new Response();
      }
      const body = await request.text();
      await env.INBOX.getByName(String(JSON.parse(body).message.chat.id)).store(body);
      return new Response();
    },
  };`;

/** Another `script` must also export the class `Inbox`. It can read `folder` as `DISK`. */
export async function withBareWorker<Value>(
  use: (url: string, folder: string) => Promise<Value>,
  script = SCRIPT,
): Promise<Value> {
  const folder = await mkdtemp(path.join(tmpdir(), "sallyport-bench-"));
  const manifest = readManifest();
  const options = convertV4MiniflareOptions({
    modules: true,
    script,
    compatibilityDate: manifest.compatibility_date,
    compatibilityFlags: manifest.compatibility_flags,
    durableObjects: { INBOX: { className: "Inbox", useSQLite: true } },
    r2Buckets: ["FILES"],
    serviceBindings: { DISK: { disk: { path: folder } } },
    resourcePersistencePath: folder,
    unsafeDirectSockets: [{ host: "127.0.0.1", port: 0 }],
    cf: false,
    telemetry: { enabled: false },
  });
  const miniflare = new Miniflare(options);
  try {
    return await use((await miniflare.unsafeGetDirectURL()).href, folder);
  } finally {
    await miniflare.dispose();
    await rm(folder, { recursive: true });
  }
}
