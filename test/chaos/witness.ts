/** A server that the agents report to, so that runs are counted without taking the gateway's word. */
import { startService } from "#test/support/http-service.ts";

export interface Start {
  task: string;
  at: number;
}

/** A run in the middle of its turn. Its agent waits for the witness's answer, which `release` gives. */
export interface Held {
  runner: number;
  release(): void;
}

export async function startWitness() {
  const service = await startService();
  /** By chat: the tasks that were started, and the lines that its session's file held at the end. */
  const starts = new Map<string, Start[]>();
  const recalled = new Map<string, string[]>();
  let onStart: ((held: Held) => void) | undefined;

  service.handle = ({ url, headers, body, response }) => {
    const task = url.slice(1);
    const chat = /-\d+/.exec(task)![0];
    const release = () => void response.end();
    if (task.startsWith("recall")) {
      recalled.set(chat, body.split("\n").filter(Boolean));
      return release();
    }
    if (!starts.has(chat)) starts.set(chat, []);
    starts.get(chat)!.push({ task, at: Date.now() });
    if (!onStart) return release();
    onStart({ runner: Number(/\d+$/.exec(headers.authorization!)![0]), release });
    onStart = undefined;
  };
  return {
    url: service.url,
    /** The key by which the runner with this index is known. */
    keyOf: (runner: number) => `made-up-witness-key-${runner}`,
    startsIn: (chat: string) => starts.get(chat) ?? [],
    recalled,
    /** Holds the next run that starts. Gives nothing if none does within `ms`. */
    holdNext: (ms: number) =>
      new Promise<Held | undefined>((resolve) => {
        const timer = setTimeout(() => resolve((onStart = undefined)), ms).unref();
        onStart = (held) => {
          clearTimeout(timer);
          resolve(held);
        };
      }),
    stop: service.stop,
  };
}
