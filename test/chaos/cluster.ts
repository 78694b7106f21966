/** A real gateway, three real runners and their containers, each of which can be killed or cut off. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startService } from "#test/support/http-service.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { containersOf } from "#test/support/runner.ts";

export const SENDER = "1";

/** The way from one runner to the gateway. */
async function startCable(gateway: TestGateway) {
  const sockets = new Set<Socket>();
  let cutUntil = 0;
  const server = createServer({ noDelay: true }, (near) => {
    if (Date.now() < cutUntil) return void near.destroy();
    const far = connect({ port: Number(new URL(gateway.url).port), host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(from);
      from
        .on("error", () => {})
        .on("close", () => sockets.delete(from) && to.destroy())
        .pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = (ms: number) => {
    cutUntil = Date.now() + ms;
    for (const socket of sockets) socket.destroy();
  };
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, cut, stop: () => void server.close() };
}

async function startRunner(gateway: TestGateway, config: string) {
  const cable = await startCable(gateway);
  const folder = makeFolder();
  folder.write("sallyport.toml", config);
  const env = { SALLYPORT_URL: cable.url, SALLYPORT_RUNNER_TOKEN: gateway.runnerToken };
  const launch = () => folder.start(["runner", "--state", "state", "--json"], { env });
  let process = launch();
  const ready = () => process.prints(/"msg":"(Ready|Started)/);
  await ready();
  const id = readFileSync(folder.path("state/runner-id"), "utf8").trim();
  return {
    id,
    ready,
    cut: cable.cut,
    containers: () => containersOf(id),
    async crash() {
      process.child.kill("SIGKILL");
      await process.ended;
      process = launch();
    },
    async stop() {
      await folder.remove();
      cable.stop();
    },
  };
}

export async function startCluster(limits: string) {
  const telegram = await new FakeTelegram().start();
  // The agent tells this server that it has started, so runs are counted without taking the gateway's word.
  const witness = await startService();
  witness.handle = ({ response }) => response.end();
  const config = `
    limits = { progress_after_ms = 3600000, ${limits} }
    runner = { concurrency = 2 }
    identities = [{ id = "ada", aliases = [{ channel = "telegram", id = ${SENDER} }] }]
    routing = [{ default_agent = "echo" }]
    ${telegram.config()}
    [[agents]]
    id = "echo"
    kind = "cli"
    command = "sh"
    args = ["-c", 'task=$(cat); curl -fsS "$WITNESS/$task" && sleep 0.3 && echo "answer $task"']
    brokers.WITNESS = { url = "${witness.url}" }`;
  const gateway = await startGateway({ config, env: telegram.env });
  telegram.gatewayUrl = gateway.url;
  const runners = await Promise.all([1, 2, 3].map(() => startRunner(gateway, config)));
  return {
    telegram,
    gateway,
    runners,
    started: () => witness.requests.map(({ url }) => url.slice(1)),
    async stop() {
      await Promise.all(runners.map((runner) => runner.stop()));
      witness.stop();
      await Promise.all([gateway.stop(), telegram.stop()]);
    },
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;
