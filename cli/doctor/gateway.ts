/** The gateway, and all that only it can know: its own secrets, its channels and its agents' upstreams. */
import { SallyportClient } from "#client/client.ts";
import { gatewayPart, type Config } from "#protocol/config/config.ts";
import type { Check, Diagnostics } from "#protocol/diagnostics.ts";
import type { RunnerInfo } from "#protocol/link.ts";
import { VERSION } from "#protocol/version.ts";
import { changesTo, configInForce } from "../config/in-force.ts";
import { clientConnection } from "../project/connection.ts";
import type { Project } from "../project/project.ts";
import { detailOf } from "../terminal/failure.ts";
import { error, ok, warning } from "./check.ts";
import { checkRunner } from "./runners.ts";

export interface GatewayFindings {
  checks: Check[];
  /** Absent if the gateway could not be asked. */
  runners?: RunnerInfo[];
}

const ANSWER_WITHIN_MS = 60_000;

async function checkPushed(client: SallyportClient, config: Config): Promise<Check[]> {
  const current = await configInForce(client);
  const keys = changesTo(current, gatewayPart(config)).map(({ key }) => key);
  if (!current || keys.length === 0) return [];
  const shown = keys.slice(0, 5).join(", ") + (keys.length > 5 ? ", and more" : "");
  return [warning("gateway", `Its config differs from this one in: ${shown}.`, "Run `sallyport config push`.")];
}

async function ask(project: Project, config: Config | undefined): Promise<GatewayFindings> {
  const connection = clientConnection(project);
  const client = new SallyportClient(connection);
  const signal = AbortSignal.timeout(ANSWER_WITHIN_MS);
  const { version, checks } = await client.request<Diagnostics>("GET", "/api/diagnostics", { signal });
  const runners = await client.listRunners();
  const fix = "Upgrade the older one: restart the gateway from the new package, or run `sallyport deploy`.";
  return {
    runners,
    checks: [
      version === VERSION
        ? ok("gateway", `${connection.url} answers, and is version ${version}.`)
        : warning("gateway", `It is version ${version}, and this command ${VERSION}.`, fix),
      ...(config ? await checkPushed(client, config) : []),
      ...runners.flatMap((runner) => checkRunner(runner, version, config)),
      ...checks,
    ],
  };
}

export function checkGateway(project: Project, config: Config | undefined): Promise<GatewayFindings> {
  return ask(project, config).catch((cause: unknown) => {
    const { code, message, hint } = detailOf(cause);
    const needsToken = code === "forbidden" || (code === "unauthorized" && !hint?.includes("SALLYPORT_TOKEN"));
    const fix = needsToken ? "Set SALLYPORT_TOKEN to an operator's token." : (hint ?? "Look at the gateway's log.");
    return { checks: [error("gateway", message, fix)] };
  });
}
