/** The connected runners, by what they report. Each has proved its restrictions with a canary, or says why not. */
import type { Config } from "#protocol/config/config.ts";
import type { Check } from "#protocol/diagnostics.ts";
import type { RunnerInfo } from "#protocol/link.ts";
import { configHash } from "#runner/config-hash.ts";
import { error, ok, warning } from "./check.ts";

function agentsThatDiffer(runner: RunnerInfo, config: Config): string[] {
  const inPool = config.agents.filter((agent) => "pool" in agent && agent.pool === runner.pool);
  const here = new Map(inPool.map((agent) => [agent.id, configHash(agent)]));
  return runner.agents.filter(({ id, config_hash }) => here.get(id) !== config_hash).map(({ id }) => id);
}

export function checkRunner(runner: RunnerInfo, gatewayVersion: string, config: Config | undefined): Check[] {
  const subject = `runner ${runner.id}`;
  const differing = config ? agentsThatDiffer(runner, config).join(", ") : "";
  const checks = [
    runner.problem && error(subject, runner.problem, "Mend that on its machine. It then takes jobs again by itself."),
    runner.silent && warning(subject, "It has stopped answering.", "Look at its machine, its network and its log."),
    runner.state === "draining" && warning(subject, "It is draining.", "Start it again once it has exited."),
    runner.version !== gatewayVersion &&
      warning(subject, `It is version ${runner.version}, and the gateway ${gatewayVersion}.`, "Upgrade the older one."),
    differing &&
      warning(subject, `Its config differs from this one for: ${differing}.`, "Give it this config, and a SIGHUP."),
  ].filter((check) => typeof check === "object");
  return checks.length > 0 ? checks : [ok(subject, "Docker answers, and the canary found every restriction in place.")];
}
