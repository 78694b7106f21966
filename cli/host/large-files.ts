/**
 * Writes and deletes the Worker's large files, for gateway/artifacts/bucket.ts. Each is named by the SHA-256 of its key.
 * It is hashed and flushed in this process, so that workerd's one thread only passes the bytes on. workerd reads the
 * folder by itself.
 */
import { createHash, randomBytes, randomUUID, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf } from "#protocol/errors.ts";
import { SHA256_HEADER } from "#protocol/job.ts";
import { LOOPBACK } from "./messages.ts";

const SECRET_HEADER = "x-secret";
const CHUNK_BYTES = 1024 * 1024;
/** Uploads that are not yet whole. */
const INCOMING = "incoming";

/** How workerd reaches the server. */
export interface ExternalServer {
  address: string;
  http: { injectRequestHeaders: { name: string; value: string }[] };
}

function fileIn(folder: string, name: string): string {
  if (!/^[0-9a-f]{64}$/.test(name)) throw new Error("that is not a file's name");
  return path.join(folder, name);
}

/** The file and its name are on disk before this resolves. A file that fails leaves any earlier one of its name. */
async function write(folder: string, file: string, request: IncomingMessage): Promise<void> {
  const draft = path.join(folder, INCOMING, randomUUID());
  const hash = createHash("sha256");
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      hash.update(chunk);
      yield chunk;
    }
  }
  try {
    await pipeline(hashed(), createWriteStream(draft, { mode: 0o600, highWaterMark: CHUNK_BYTES, flush: true }));
    if (hash.digest("hex") !== request.headers[SHA256_HEADER]) throw new Error("the checksum does not match");
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
  const names = await open(folder);
  await names.sync().finally(() => names.close());
}

async function serve(folder: string, request: IncomingMessage): Promise<void> {
  if (request.method === "PUT") return write(folder, fileIn(folder, request.url?.slice(1) ?? ""), request);
  for (const name of (await json(request)) as string[]) await rm(fileIn(folder, name), { force: true });
}

export async function serveLargeFiles(folder: string): Promise<ExternalServer> {
  await rm(path.join(folder, INCOMING), { recursive: true, force: true });
  await mkdir(path.join(folder, INCOMING), { recursive: true, mode: 0o700 });
  const secret = randomBytes(32).toString("hex");
  // An upload is as slow as its runner's network, and workerd decides when a connection has been idle for long enough.
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) => {
    const given = Buffer.from(String(request.headers[SECRET_HEADER]));
    if (given.length !== secret.length || !timingSafeEqual(given, Buffer.from(secret)))
      return void response.writeHead(403, { connection: "close" }).end();
    serve(folder, request).then(
      () => response.end(),
      (error: NodeJS.ErrnoException) => {
        request.resume();
        response.writeHead(500).end(error.code ?? messageOf(error));
      },
    );
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const address = `${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  return { address, http: { injectRequestHeaders: [{ name: SECRET_HEADER, value: secret }] } };
}
