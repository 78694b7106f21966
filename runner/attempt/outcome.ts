/** How an attempt's end is put into words and figures. */
import type { Logger } from "pino";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Job, Outcome } from "#protocol/job.ts";
import type { SandboxFacts } from "#protocol/receipt.ts";
import type { AgentContainer } from "../agents/agent-container.ts";
import type { Blueprint } from "../agents/blueprint.ts";
import type { Lease } from "../agents/lease.ts";
import type { Trouble } from "../egress/brokers/trouble.ts";
import { withHostTrouble } from "../workspace/installer.ts";
import { type AttemptContext, isStop } from "./context.ts";
import type { Started } from "./supervisor.ts";

/** Ends that a provider's answer can have brought about. */
const OF_THE_PROGRAM = new Set(["upstream_error", "exit_nonzero", "timeout"]);

type Failure = NonNullable<Outcome["error"]>;

export const NOTHING: Outcome = { text: "", artifacts: [], rejected_artifacts: [] };

/** Neither an adapter nor a shim is trusted to answer once its time is up or its container is dead. */
export async function unlessEnded<Result>(
  work: Promise<Result>,
  { signal }: AttemptContext,
  container?: AgentContainer,
): Promise<Result> {
  // AbortSignal.any would cost more than most of the work that is waited for here.
  const signals = container ? [signal, container.ended] : [signal];
  const ended = (): AbortSignal | undefined => signals.find(({ aborted }) => aborted);
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  const onAbort = (): void => reject(ended()?.reason);
  if (ended()) onAbort();
  for (const each of signals) each.addEventListener("abort", onAbort);
  try {
    return await Promise.race([aborted, work]);
  } catch (error) {
    throw ended()?.reason ?? error;
  } finally {
    for (const each of signals) each.removeEventListener("abort", onAbort);
  }
}

/** The program's own words stay, since it may have failed for a reason of its own. */
function withTrouble(failure: Failure, trouble: Trouble | undefined): Failure {
  if (!trouble || !OF_THE_PROGRAM.has(failure.code)) return failure;
  const message = `${trouble.message} ${failure.message}`;
  if (!trouble.keyRefused) return { ...failure, message, retryable: true };
  return failure.code === "timeout" ? { ...failure, message } : new SallyportError("upstream_error", message).detail;
}

/** A crash may be the work of the kernel's OOM killer. Finding that out stops the container. */
export async function explain(thrown: unknown, { egress }: Started, lease: Lease, logger: Logger): Promise<Failure> {
  const known = thrown instanceof SallyportError;
  if (!known) logger.error({ err: thrown }, "A run failed in a way that the runner did not expect");
  const error = known ? withHostTrouble(thrown, egress.git) : new SallyportError("sandbox_error", messageOf(thrown));
  const { memory_mb } = lease.blueprint.spec.limits;
  const isDeliberate = isStop(error) || error.code === "too_large";
  const failure =
    !isDeliberate && (await lease.container?.ranOutOfMemory())
      ? new SallyportError("out_of_memory", `The agent used more than its ${memory_mb} MB of memory, files included.`)
          .detail
      : withTrouble(error.detail, egress.trouble());
  return { ...failure, message: lease.blueprint.egress.mask(failure.message).slice(0, 8192) };
}

export function turnTimeoutMs({ agent }: Blueprint, job: Job): number {
  return Math.min(agent.timeout_ms, job.timeout_ms ?? Infinity);
}

export function factsOf({ egress, working }: Started, { container, blueprint: agents }: Lease): SandboxFacts {
  const blueprint = container?.blueprint ?? agents;
  const { spec, runtime } = blueprint;
  const limits = { ...spec.limits, timeout_ms: turnTimeoutMs(blueprint, working.job) };
  return { image_id: spec.image.id, runtime, limits, ...egress.facts() };
}
