import { configSchema } from "#protocol/config/config.ts";
import { startFakeGateway } from "#test/support/fake-gateway.ts";
import { startTestRunner, type TestRunnerOptions } from "#test/support/runner.ts";

/** An agent that runs its message as a shell script. */
export const shell = (id: string, keys: object = {}) => ({ id, kind: "artifact-cli", command: "sh", warm: 0, ...keys });

export const configOf = (agents: object[], runner: object = {}) => configSchema.parse({ agents, runner });

export type Harness = Awaited<ReturnType<typeof startHarness>>;

/** A real runner and real containers, behind the fake gateway. */
export async function startHarness(config: TestRunnerOptions["config"], options: Partial<TestRunnerOptions> = {}) {
  const gateway = await startFakeGateway();
  const runner = await startTestRunner({ config, url: gateway.url, token: gateway.token, ...options });
  async function stop() {
    await runner.stop();
    gateway.stop();
  }
  return { gateway, runner, stop };
}
