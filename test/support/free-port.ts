import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

/** For a server whose port must be written into a config before it starts. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}
