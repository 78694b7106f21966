/** Proof that the engine honours the restrictions: a container like any other tries to get past each of them. */
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { json, text } from "node:stream/consumers";
import type Docker from "dockerode";
import { z } from "zod";
import { containerLimitsSchema } from "#protocol/config/container-agent.ts";
import { PATHS } from "#protocol/shim.ts";
import { type Container, MIB } from "../backend.ts";
import { SHIM_NODE } from "../layout.ts";
import { ShimClient } from "../shim-client.ts";
import type { DockerContainers } from "./containers.ts";
import type { DockerSpec } from "./restrictions.ts";

const LIMITS = containerLimitsSchema.parse({ memory_mb: 256, disk_mb: 8 });
const DONE_WITHIN_MS = 60_000;

/** Anyone may write to /var/tmp, so only a read-only mount stops it. On Podman that is not the root's, which is looked up. */
const PROBE = `
const fs = require("fs");
const status = fs.readFileSync("/proc/self/status", "utf8");
const field = (name) => status.match(new RegExp("^" + name + ":\\\\s*(\\\\S+)", "m"))?.[1];
const writes = (path, size) => { try { fs.writeFileSync(path, Buffer.alloc(size)); return true } catch { return false } };
const report = (reachedHost, hasLocalhost) => console.log(JSON.stringify({
  reachedHost,
  hasLocalhost,
  interfaces: Object.keys(require("os").networkInterfaces()),
  wroteRoot: writes("/var/tmp/canary", 1),
  rootOptions: fs.readFileSync("/proc/mounts", "utf8").split("\\n").map((line) => line.split(" ")).findLast((mount) => mount[1] === "/")[3],
  hasSwap: /^SwapTotal:\\s*[1-9]/m.test(fs.readFileSync("/proc/meminfo", "utf8")),
  overfilled: writes("${PATHS.tmp}/canary", ${(LIMITS.disk_mb + 1) * MIB}),
  uid: process.getuid(),
  capabilities: field("CapBnd"),
  noNewPrivileges: field("NoNewPrivs"),
  shimPid: process.ppid,
}));
const net = require("net");
const reaches = (port, host) => new Promise((resolve) => {
  const socket = net.connect(port, host, () => (resolve(true), socket.destroy())).on("error", () => resolve(false));
});
const servesItself = () => new Promise((resolve) => {
  const server = net.createServer((socket) => socket.destroy()).on("error", () => resolve(false)).unref();
  server.listen(0, "127.0.0.1", () => resolve(reaches(server.address().port, "localhost")));
});
reaches(Number(process.argv[1]), "127.0.0.1").then(async (reachedHost) => report(reachedHost, await servesItself()));
`;

const findingsSchema = z.object({
  reachedHost: z.boolean(),
  hasLocalhost: z.boolean(),
  interfaces: z.array(z.string()),
  wroteRoot: z.boolean(),
  rootOptions: z.string(),
  hasSwap: z.boolean(),
  overfilled: z.boolean(),
  uid: z.int(),
  capabilities: z.string(),
  noNewPrivileges: z.string().optional(),
  shimPid: z.int(),
});

type Findings = z.infer<typeof findingsSchema>;

async function probe(container: Container): Promise<Findings> {
  const listener = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  const tooSlow = setTimeout(() => container.shim.end("The canary did not finish in time."), DONE_WITHIN_MS);
  try {
    await once(listener, "listening");
    const argv = [...SHIM_NODE, "-e", PROBE, String((listener.address() as AddressInfo).port)];
    const process = await new ShimClient(container.shim, { env: { OPENSSL_CONF: "/dev/null" } }).spawn({
      argv,
      cwd: "/",
    });
    const [findings, errors] = await Promise.all([json(process.stdout).catch(() => null), text(process.stderr)]);
    if (findings === null) throw new Error(`The canary failed: ${errors.slice(0, 1000)}`);
    return findingsSchema.parse(findings);
  } finally {
    clearTimeout(tooSlow);
    listener.close();
  }
}

/** `kept` is the container's settings. An engine drops a limit from them, with only a warning, if its kernel cannot enforce it. */
export function brokenRestrictions(found: Findings, kept: Docker.HostConfig): string[] {
  const holds = {
    "no network interface but loopback": found.interfaces.every((name) => name === "lo"),
    "no way to a listener on the host": !found.reachedHost,
    "a read-only root": !found.wroteRoot && found.rootOptions.split(",").includes("ro"),
    "a user other than root": found.uid !== 0,
    "no capabilities": /^0+$/.test(found.capabilities),
    // gVisor does not show this flag.
    "no new privileges": found.noNewPrivileges !== "0",
    "an init": found.shimPid !== 1,
    "the limit on scratch space": !found.overfilled,
    "the limit on memory": kept.Memory === LIMITS.memory_mb * MIB,
    "no swap": !found.hasSwap || kept.MemorySwap === LIMITS.memory_mb * MIB,
    "the limit on CPU": Boolean(kept.NanoCpus || kept.CpuQuota),
    "the limit on processes": kept.PidsLimit === LIMITS.pids,
  };
  return Object.entries(holds).flatMap(([restriction, held]) => (held ? [] : [restriction]));
}

/** Throws, naming each restriction that does not hold. `spec.image` is the base image. */
export async function proveRestrictions(
  containers: Pick<DockerContainers, "start">,
  spec: Omit<DockerSpec, "limits">,
): Promise<void> {
  const container = await containers.start({ ...spec, limits: LIMITS });
  try {
    const [found, { HostConfig: kept }] = await Promise.all([probe(container), container.inspect()]);
    const broken = brokenRestrictions(found, kept);
    if (broken.length > 0) throw new Error(`The engine does not enforce: ${broken.join("; ")}.`);
    if (spec.hostsFile && !found.hasLocalhost) throw new Error("The canary could not reach itself at localhost.");
  } finally {
    void container.remove();
  }
}
