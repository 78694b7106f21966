/**
 * Hosts the built Worker. This is a process of its own because Miniflare exits at the first signal, and because Ctrl-C
 * would reach workerd too: a draining runner still needs its gateway. It ends when its parent does, however that ends.
 */
import path from "node:path";
import { setFlagsFromString } from "node:v8";
import { convertV4MiniflareOptions, Miniflare, type MiniflareOptions } from "miniflare";
import { serveLargeFiles } from "./large-files.ts";
import { LOOPBACK, type HostReport, type HostRequest } from "./messages.ts";
import { publicNetwork } from "./public-network.ts";

function report(message: HostReport): void {
  if (process.connected) process.send?.(message);
}

async function miniflareOptions({ manifest, port, dataDir, secrets }: HostRequest): Promise<MiniflareOptions> {
  const largeFiles = path.join(dataDir, "large-files");
  return convertV4MiniflareOptions({
    name: manifest.name,
    modules: [{ type: "ESModule", path: manifest.main }],
    modulesRoot: path.dirname(manifest.main),
    compatibilityDate: manifest.compatibility_date,
    compatibilityFlags: manifest.compatibility_flags,
    durableObjects: Object.fromEntries(
      manifest.durable_objects.bindings.map((each) => [each.name, { className: each.class_name, useSQLite: true }]),
    ),
    r2Buckets: Object.fromEntries(manifest.r2_buckets.map((each) => [each.binding, each.bucket_name])),
    bindings: secrets,
    serviceBindings: {
      SALLYPORT_PUBLIC_NETWORK: { network: publicNetwork() },
      SALLYPORT_DISK_WRITER: { external: await serveLargeFiles(largeFiles) },
      SALLYPORT_DISK_READER: { disk: { path: largeFiles, writable: false } },
    },
    stripCfConnectingIp: false,
    resourcePersistencePath: dataDir,
    resourceTmpPath: path.join(dataDir, "tmp"),
    // The gateway's port leads straight to the Worker. Miniflare's entry point, with its debugging routes and control
    // headers, is left on a port that nobody is told.
    unsafeDirectSockets: [{ host: LOOPBACK, port }],
    host: LOOPBACK,
    port: 0,
    cf: false,
    telemetry: { enabled: false },
    handleStructuredLogs: ({ level, message }) => report({ type: "log", level, message }),
  });
}

async function host(request: HostRequest): Promise<void> {
  const url = await new Miniflare(await miniflareOptions(request)).unsafeGetDirectURL();
  report({ type: "ready", port: Number(url.port) });
}

// An upload's bytes count towards the heap's limit, and with less room they would cause one full collection after another.
// Set here, since a V8 that lacks this flag would refuse to start with it on the command line.
setFlagsFromString("--heap-growing-percent=100");
// On exit, Miniflare stops workerd.
process.on("disconnect", () => process.exit());
process.once("message", (request: HostRequest) => {
  host(request).catch((error: unknown) => report({ type: "failed", message: String(error) }));
});
