/** A real gateway, three real runners and their containers, each of which can be killed or cut off. */
import { readFileSync } from "node:fs";
import { startCable } from "#test/support/cable.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startService } from "#test/support/http-service.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";
import { containersOf } from "#test/support/runner.ts";

export const SENDER = "1";

async function startRunner(gateway: TestGateway, config: string) {
  const cable = await startCable(gateway.url);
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
