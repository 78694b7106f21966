import type { Network } from "#runner/egress/egress.ts";
import { type GatewayOptions, startGateway } from "./gateway.ts";
import { startTestRunner, type TestRunner, type TestRunnerOptions } from "./runner.ts";

export interface StackOptions extends GatewayOptions {
  /** The runner's secrets. The gateway's `env` is not given to it. */
  runnerEnv?: Record<string, string>;
  network?: Network;
}

export type Stack = Awaited<ReturnType<typeof startStack>>;

/** The Worker in workerd and a runner on the real engine, from one config, ready for a run. */
export async function startStack(options: StackOptions) {
  const gateway = await startGateway(options);
  const runners: TestRunner[] = [];

  /** One more runner of the same config. */
  async function addRunner(overrides: Partial<TestRunnerOptions> = {}) {
    const { config, url, runnerToken: token } = gateway;
    const { runnerEnv: env, network } = options;
    const runner = await startTestRunner({ config, url, token, env, network, ...overrides });
    runners.push(runner);
    return runner;
  }

  async function stop() {
    await Promise.all(runners.map((runner) => runner.stop()));
    await gateway.stop();
  }

  try {
    const runner = await addRunner();
    const { problem, agents } = runner.presence();
    const fault = problem ?? agents.find(({ state }) => state === "unreachable")?.detail;
    if (fault) throw new Error(fault);
    return {
      gateway,
      runner,
      client: gateway.client,
      url: gateway.url,
      adminToken: gateway.adminToken,
      addRunner,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
