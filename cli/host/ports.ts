import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK } from "./messages.ts";

export async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

/** The system closes a killed process's sockets a moment after the signal. */
export async function waitUntilFree(port: number): Promise<boolean> {
  for (let tries = 0; tries < 50; tries++) {
    if (!(await isListening(port))) return true;
    await sleep(20);
  }
  return false;
}
