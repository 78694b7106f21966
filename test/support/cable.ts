/** The way from a runner to its gateway on this machine, which can be cut. */
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";

export async function startCable(gatewayUrl: string) {
  const sockets = new Set<Socket>();
  let cutUntil = 0;
  let muted = false;
  const server = createServer({ noDelay: true }, (near) => {
    if (Date.now() < cutUntil) return void near.destroy();
    const far = connect({ port: Number(new URL(gatewayUrl).port), host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(from);
      from
        .on("error", () => {})
        .on("close", () => sockets.delete(from) && !muted && to.destroy())
        .on("data", (bytes) => muted || to.write(bytes));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  /** Closes every connection, and refuses new ones for `ms`. */
  function cut(ms: number) {
    cutUntil = Date.now() + ms;
    muted = false;
    for (const socket of sockets) socket.destroy();
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    cut,
    /** Swallows all that is sent, and tells neither end of a close, until the next `cut`. */
    mute: () => void (muted = true),
    stop() {
      server.close();
      cut(0);
    },
  };
}
