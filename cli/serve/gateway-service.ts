import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { SallyportClient } from "#client/client.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { hostGateway, type HostedGateway } from "../host/gateway.ts";
import { gatewaySecretNames, gatewaySecrets, RUNNER_TOKEN, type Env } from "../host/secrets.ts";
import type { Settings } from "../project/project.ts";
import { envWithTokens, save } from "../project/saved-gateways.ts";
import { gatewayLog } from "./log.ts";

export class GatewayService {
  readonly #logger: Logger;
  readonly #crash = Promise.withResolvers<never>();
  /** Rejects if the gateway ends without being told to. */
  readonly crashed = this.#crash.promise;
  #hosted!: HostedGateway;
  #secrets: Env = {};
  #killed = false;

  private constructor(logger: Logger) {
    this.#logger = logger;
  }

  static async start(settings: Settings, port: number, logger: Logger): Promise<GatewayService> {
    const service = new GatewayService(logger);
    await service.#host(settings, port);
    service.crashed.catch(() => {});
    return service;
  }

  get url(): string {
    return this.#hosted.url;
  }

  get admin(): SallyportClient {
    return this.#hosted.admin;
  }

  get runnerToken(): string {
    return this.#secrets[RUNNER_TOKEN] ?? "";
  }

  async #host({ project, config }: Settings, port: number): Promise<void> {
    const env = envWithTokens(project, "local");
    for (const variable of gatewaySecretNames(config).filter((name) => !env[name])) {
      this.#logger.warn(`${variable} is not set, so what uses it is off. Add it to .env, or to the environment.`);
    }
    const onLog = gatewayLog(this.#logger);
    this.#hosted = await hostGateway({ config, env, port, stateDir: project.stateDir, onLog });
    this.#secrets = gatewaySecrets(config, env);
    this.#killed = false;
    save(project, "local", { SALLYPORT_URL: this.url });
    void this.#hosted.closed.then(
      () => this.#killed || this.#crash.reject(new Error("The gateway's process has died.")),
    );
  }

  /** A Worker's secrets are fixed when it starts, so new ones cost a restart. Runs in progress outlive it. */
  async reload(settings: Settings): Promise<void> {
    const secrets = gatewaySecrets(settings.config, envWithTokens(settings.project, "local"));
    if (isDeepStrictEqual(secrets, this.#secrets)) {
      await this.admin.pushConfig(gatewayPart(settings.config));
      return;
    }
    await this.stop();
    await this.#host(settings, this.#hosted.port);
  }

  stop(): Promise<void> {
    this.#killed = true;
    return this.#hosted.kill();
  }
}
