/** Calls to Durable Objects. Every method is safe to repeat, and a refusal crosses as a value. */
import { SallyportError, type ErrorDetail } from "#protocol/errors.ts";

export type Settled<Value> = Promise<{ value: Value } | { refusal: ErrorDetail }>;

export type Remote<Target> = {
  [Name in keyof Target]: Target[Name] extends (...args: infer Args) => Settled<infer Value>
    ? (...args: Args) => Promise<Value>
    : never;
};

export async function settle<Value>(work: () => Value | Promise<Value>): Settled<Value> {
  try {
    return { value: await work() };
  } catch (error) {
    if (error instanceof SallyportError) return { refusal: error.detail };
    throw error;
  }
}

const RETRY_DELAYS_MS = [50, 400, 2000];

/** Cloudflare marks the errors of an object that restarted under a call. An overloaded one must be left alone. */
function isPassing(error: unknown): boolean {
  const flags = error as { retryable?: boolean; overloaded?: boolean };
  return flags.retryable === true && flags.overloaded !== true;
}

type Stub = Record<string, (...args: unknown[]) => Settled<unknown>>;

async function call(
  namespace: DurableObjectNamespace,
  name: string,
  method: string,
  args: unknown[],
): Promise<unknown> {
  for (let tries = 0; ; tries++) {
    try {
      // A stub is broken for good by an exception, so each try takes its own.
      const stub = namespace.getByName(name) as unknown as Stub;
      const result = await stub[method]?.(...args);
      if (result && "refusal" in result) throw SallyportError.from(result.refusal);
      return result?.value;
    } catch (error) {
      const delay = RETRY_DELAYS_MS[tries];
      if (delay === undefined || !isPassing(error)) throw error;
      await scheduler.wait(delay);
    }
  }
}

export function remote<Target>(namespace: DurableObjectNamespace, name: string): Remote<Target> {
  return new Proxy({} as Remote<Target>, {
    get:
      (_target, method: string) =>
      (...args: unknown[]) =>
        call(namespace, name, method, args),
  });
}

/** The key of the conversation that an id names. Every run's, session's and delivery's id holds one. */
export function conversationKeyIn(id: string): string {
  return /[0-9a-f]{32}/.exec(id)?.[0] ?? "none";
}
