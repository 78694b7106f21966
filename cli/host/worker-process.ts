/** Starts and stops the process that hosts the Worker. */
import { fork } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { SallyportError } from "#protocol/errors.ts";
import type { HostReport, HostRequest } from "./messages.ts";
import { PACKAGE_ROOT } from "./package-root.ts";
import { waitUntilFree } from "./ports.ts";

export type LogListener = (level: string, message: string) => void;

export interface WorkerProcess {
  port: number;
  /** Settles when the process has ended, asked to or not. */
  closed: Promise<void>;
  /** All that was acknowledged is on disk already, so stopping is the same as a crash. Frees the port. */
  kill(): Promise<void>;
}

/** Secrets travel over the IPC channel, and only those that the Worker needs. */
const INHERITED_VARIABLES = ["PATH", "TMPDIR", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

function killGroup(leader: number | undefined): void {
  try {
    if (leader) process.kill(-leader, "SIGKILL");
  } catch {
    // Every member has ended already.
  }
}

export async function startWorkerProcess(request: HostRequest, onLog: LogListener): Promise<WorkerProcess> {
  if (request.port !== 0 && !(await waitUntilFree(request.port))) {
    throw new SallyportError("conflict", `Port ${request.port} is in use.`, "Choose another with --port.");
  }
  const child = fork(path.join(PACKAGE_ROOT, "dist/cli/host.js"), {
    detached: true,
    // Large uploads pass through this process. A small young generation fills often, which frees their bytes as they go.
    execArgv: ["--max-semi-space-size=1"],
    env: Object.fromEntries(INHERITED_VARIABLES.map((name) => [name, process.env[name]])),
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const closed = once(child, "exit").then(() => killGroup(child.pid));
  const ready = new Promise<number>((resolve, reject) => {
    child.on("message", (report: HostReport) => {
      if (report.type === "log") onLog(report.level, report.message);
      else if (report.type === "ready") resolve(report.port);
      else reject(new Error(`The gateway did not start: ${report.message}`));
    });
    closed.then(() => reject(new Error("The gateway's process ended while it was starting.")), reject);
  });
  const end = (): Promise<void> => {
    child.kill("SIGKILL");
    return closed;
  };
  child.send(request);
  const port = await ready.catch(async (error: unknown) => {
    await end();
    throw error;
  });
  const kill = async (): Promise<void> => {
    await end();
    await waitUntilFree(port);
  };
  return { port, closed, kill };
}
