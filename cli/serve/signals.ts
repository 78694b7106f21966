import { isatty } from "node:tty";

export interface SignalHandlers {
  /** `count` is 1 for the first request to stop. */
  onStop(count: number): void;
  onReload(): void;
}

/** npm passes on the Ctrl-C that its child has also had from the terminal. */
const SAME_KEYPRESS_MS = 100;

export function listenForSignals(handlers: SignalHandlers): void {
  const hadTerminal = isatty(2);
  let count = 0;
  let interruptedAt = -Infinity;
  const onTerminate = (): void => handlers.onStop(++count);
  const onInterrupt = (): void => {
    if (performance.now() - interruptedAt < SAME_KEYPRESS_MS) return;
    interruptedAt = performance.now();
    onTerminate();
  };
  // The same signal says that the terminal was closed.
  const onHangUp = (): void => (hadTerminal && !isatty(2) ? onTerminate() : handlers.onReload());
  process.on("SIGINT", onInterrupt).on("SIGTERM", onTerminate).on("SIGHUP", onHangUp);
}
