/** What only the gateway can know to be wrong. */
import { secretNames } from "#protocol/config/config.ts";
import { HTTP_CAPABILITIES } from "#protocol/config/http-agent.ts";
import type { AgentInfo, Check } from "#protocol/diagnostics.ts";
import { messageOf } from "#protocol/errors.ts";
import type { Channel, Secrets } from "../channels/channel.ts";
import type { Deployment } from "../directory/deployment.ts";

const AGENT_FIXES: Record<Exclude<AgentInfo["state"], "ready">, string> = {
  preparing: "Wait for the runner to build its image.",
  needs_credentials: "Set the variable where the message says, and restart that side.",
  unreachable: "Mend what the message names. The runner's log has more.",
  no_runner: "Start `sallyport runner` with a config that has this agent, in its pool.",
};

export function checkAgent({ id, state, detail, fix, kind }: AgentInfo): Check {
  const subject = `agent ${id}`;
  if (state === "ready" && detail && kind in HTTP_CAPABILITIES) return { subject, status: "warning", message: detail };
  if (state === "ready") return { subject, status: "ok", message: "Ready." };
  const message = detail ?? `It is ${state.replace("_", " ")}.`;
  return { subject, status: state === "preparing" ? "warning" : "error", message, fix: fix ?? AGENT_FIXES[state] };
}

/** The variables that a part of the config names and the gateway lacks. */
export function missingSecrets({ remoteAgents }: Deployment, secrets: Secrets, part: unknown): string[] {
  return secretNames(part).filter(
    (name) => !secrets(name) && !remoteAgents.some(({ key }) => key?.name === name && key.value),
  );
}

export function checkSecrets(deployment: Deployment, secrets: Secrets): Check[] {
  const { config, configVersion } = deployment;
  if (configVersion === 0)
    return [
      {
        subject: "config",
        status: "error",
        message: "The gateway has no config.",
        fix: "Run `sallyport config push`.",
      },
    ];
  const missing = missingSecrets(deployment, secrets, config);
  if (missing.length === 0) return [{ subject: "gateway secrets", status: "ok", message: "All are set." }];
  return missing.map((name) => ({
    subject: `gateway secret ${name}`,
    status: "error",
    message: `The config names ${name}, which the gateway does not have.`,
    fix: "Set it, then restart the gateway or run `sallyport deploy`.",
  }));
}

export async function checkChannel(id: string, channel: Channel): Promise<Check> {
  const subject = `channel ${id}`;
  const { ok, detail } = await channel.check().catch((error: unknown) => ({ ok: false, detail: messageOf(error) }));
  if (ok) return { subject, status: "ok", message: detail };
  return {
    subject,
    status: "error",
    message: detail,
    fix: `Check its credentials, then run \`sallyport channels setup ${id}\`.`,
  };
}
