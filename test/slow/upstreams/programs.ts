/** Runs a real program with an empty home, none of the user's environment, and a mock for its model. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export function makeHome(variables: Record<string, string> = {}) {
  const dir = mkdtempSync(path.join(tmpdir(), "sallyport-upstream-"));
  const PATH = [path.dirname(process.execPath), "/usr/bin", "/bin"].join(path.delimiter);
  const env = { PATH, HOME: dir, TMPDIR: dir, DO_NOT_TRACK: "1", ...variables };
  const stops: (() => Promise<unknown>)[] = [];
  return {
    dir,
    env,
    /** Starts a server, and waits until `readyUrl` answers with success. */
    async serve(argv: string[], readyUrl: string | Request, more: Record<string, string> = {}) {
      const child = spawn(argv[0]!, argv.slice(1), { cwd: dir, env: { ...env, ...more } });
      let printed = "";
      for (const stream of [child.stdout, child.stderr]) {
        stream.setEncoding("utf8").on("data", (text: string) => {
          printed = (printed + text).slice(-8000);
          if (process.env.SHOW_UPSTREAM_LOGS) process.stderr.write(text);
        });
      }
      const exited = once(child, "exit");
      stops.push(async () => {
        child.kill("SIGTERM");
        await Promise.race([exited, sleep(10_000)]);
        child.kill("SIGKILL");
      });
      const isReady = () =>
        fetch(readyUrl, { signal: AbortSignal.timeout(30_000) }).then(
          ({ ok }) => ok,
          () => false,
        );
      for (const end = Date.now() + 480_000; !(await isReady()); await sleep(500)) {
        if (child.exitCode !== null || Date.now() > end)
          throw new Error(`${argv.join(" ")} did not start:\n${printed}`);
      }
    },
    async remove() {
      await Promise.all(stops.map((stop) => stop()));
      rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
