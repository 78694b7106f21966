import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { begin, send, startRun } from "./harness.ts";
import { echo, internetCa, listen, tcpServer, PUBLIC, webServer } from "./servers.ts";

const MIB = 2 ** 20;
const network = { allow: ["example.com", "example.com:22"] };

async function download(mebibytes: number, name?: string) {
  const progress = { sent: 0 };
  function* chunks() {
    for (const chunk = Buffer.alloc(MIB, "x"); progress.sent < mebibytes; progress.sent++) yield chunk;
  }
  const server = await webServer(
    (_seen, response) => Readable.from(chunks(), { objectMode: false }).pipe(response),
    name,
  );
  return { server, progress };
}

test("plain HTTP goes to the URL's host, without the proxy's headers, and is counted", async () => {
  const web = await webServer(echo);
  const { visit, run } = await startRun({ network }, { servers: { 80: web } });
  const headers = { host: "other.example", "proxy-authorization": "x", "x-kept": "1" };
  const answer = await visit("http://example.com/a?b=%2F", { headers, body: "x".repeat(5000) });
  expect(web.seen[0]).toMatchObject({
    method: "POST",
    url: "/a?b=%2F",
    headers: { host: "example.com", "x-kept": "1" },
  });
  expect(web.seen[0]!.headers).not.toHaveProperty("proxy-authorization");
  const [host] = run.facts().hosts;
  expect(host).toMatchObject({ host: "example.com", port: 80, allowed: true, connections: 1 });
  expect(host!.bytes_sent).toBeGreaterThan(5000);
  expect(host!.bytes_received).toBeGreaterThan(answer.bytes.length);
});

test.each([{ "transfer-encoding": "chunked" }, { "content-length": 38, connection: "content-length" }])(
  "the body of a GET with %j cannot become a second request",
  async (headers) => {
    const web = await webServer();
    const { visit } = await startRun({ network }, { servers: { 80: web } });
    const body = "GET /hidden HTTP/1.1\r\nHost: a.test\r\n\r\n";
    await visit("http://example.com/", { method: "GET", headers, body });
    expect(web.seen.map((seen) => String(seen.body))).toEqual([body]);
  },
);

test("pipelined requests are answered in order", async () => {
  const web = await webServer(({ url }, response) => response.end(`<${url}>`));
  const { door } = await startRun({ network }, { servers: { 80: web } });
  const socket = door("HTTP_PROXY");
  const get = (path: string, more = "") =>
    `GET http://example.com/${path} HTTP/1.1\r\nHost: example.com\r\n${more}\r\n`;
  socket.write(get("1") + get("2") + get("3", "Connection: close\r\n"));
  expect((await text(socket)).match(/<.*?>/g)).toEqual(["</1>", "</2>", "</3>"]);
});

test("a host with no secret is tunnelled: the client sees the server's own certificate", async () => {
  const web = await webServer(undefined, "example.com");
  const { secure } = await startRun({ network }, { servers: { 443: web } });
  expect((await send(await secure("example.com:443", { ca: internetCa }), "/")).text).toBe("ok");
});

test("a TLS name that differs from the CONNECT host is refused before the server hears of it", async () => {
  let heard = 0;
  const server = await tcpServer((socket) => socket.on("data", () => heard++).on("end", () => socket.end()));
  const { secure, events } = await startRun({ network }, { servers: { 443: server } });
  await expect(secure("example.com:443", { servername: "other.example" })).rejects.toThrow(/access denied/);
  expect(events.at(-1)).toMatchObject({ allowed: false, reason: expect.stringContaining("TLS name differs") });
  await expect.poll(() => server.sockets.size).toBe(0);
  expect(heard).toBe(0);
});

test("tunnels, forwards and allowed loopback ports let the server speak first and keep half-close", async () => {
  const server = await tcpServer(async (socket) => {
    socket.write("hello ");
    let heard = "";
    socket.on("data", (chunk) => (heard += String(chunk))).on("end", () => socket.end(heard.toUpperCase()));
  });
  const { connect, open, plan, dials } = await startRun(
    { network: { allow: ["example.com:22", "127.0.0.1:9000"], forward: { 15432: "db.corp:5432" } } },
    { servers: { 22: server, 5432: server, 9000: server }, dns: { "db.corp": ["10.0.0.5"] } },
  );
  expect(plan.ports).toEqual(expect.arrayContaining([15_432, 9000]));
  for (const start of [async () => (await connect("example.com:22")).socket, () => open(15_432), () => open(9000)]) {
    const socket = await start();
    await once(socket, "readable");
    expect(await text(socket.end("there"))).toBe("hello THERE");
  }
  expect(dials).toEqual([`${PUBLIC}:22`, "10.0.0.5:5432", "127.0.0.1:9000"]);
});

test("failures and nonsense get an answer that names the cause", async () => {
  const { visit, connect, door, open } = await startRun(
    { network: { allow: ["example.com", "gone.example"] } },
    { dns: { "gone.example": [] } },
  );
  expect((await visit("http://example.com/", { body: "x" })).text).toContain("example.com:80 could not be reached");
  expect(await connect("gone.example:443")).toMatchObject({ status: 502, reason: expect.stringContaining("resolved") });
  expect((await connect("example.com")).status).toBe(400);
  expect((await visit("http://example.com@other.example/")).status).toBe(400);
  expect((await send(door("HTTP_PROXY"), "/")).text).toContain("this is a proxy");
  expect(await text(door("HTTP_PROXY").end("\x01\x02\r\n\r\n"))).toContain("400");
  await once(open(1).resume(), "close");
});

test("connections are capped, a closed one frees its place, and the end of the run closes the rest", async () => {
  const server = await tcpServer((socket) => socket.pipe(socket));
  const { connect, run } = await startRun({ network: { ...network, max_connections: 2 } }, { servers: { 22: server } });
  const [first] = [await connect("example.com:22"), await connect("example.com:22")];
  expect((await connect("example.com:22")).reason).toContain("network.max_connections");
  first.socket.destroy();
  await expect.poll(async () => (await connect("example.com:22")).status).toBe(200);
  await expect.poll(() => server.sockets.size).toBe(2);
  await run.close();
  await expect.poll(() => server.sockets.size).toBe(0);
});

test("an agent that hangs up stops the upstream request", async () => {
  const web = await webServer(() => {});
  const { door } = await startRun({ network }, { servers: { 80: web } });
  const socket = door("HTTP_PROXY");
  socket.write("GET http://example.com/ HTTP/1.1\r\nHost: example.com\r\n\r\n");
  await expect.poll(() => web.seen.length).toBe(1);
  socket.end();
  await expect.poll(() => web.sockets.size).toBe(0);
});

test.each(["http", "https"])("%s traffic stops at the run's limit", async (scheme) => {
  const { server } = await download(20, scheme === "https" ? "example.com" : undefined);
  const { visit, run } = await startRun(
    { network: { ...network, max_mb: 1 } },
    { servers: { 80: server, 443: server } },
  );
  await expect(visit(`${scheme}://example.com/`)).rejects.toThrow(/aborted/);
  expect((await visit("http://example.com/")).text).toContain("network.max_mb");
  const [allowed, refused] = run.facts().hosts;
  expect(allowed!.bytes_received).toBeLessThanOrEqual(MIB);
  expect(refused!.reason).toContain("1 MiB");
});

test.each([
  ["a tunnel", {}],
  ["an opened and masked connection", { S: { from_env: "S", hosts: ["example.com"] } }],
])("%s takes from the server only as fast as the agent reads", async (_name, secrets) => {
  const { server, progress } = await download(64, "example.com");
  const { secure } = await startRun({ network, secrets }, { servers: { 443: server }, env: { S: "made-up-value" } });
  const response = await begin(await secure("example.com:443"), "/", { headers: { host: "example.com" } });
  let before = -1;
  await expect.poll(() => before === (before = progress.sent), { interval: 200 }).toBe(true);
  expect(progress.sent).toBeLessThan(32);
  let size = 0;
  for await (const chunk of response) size += chunk.length;
  expect(size).toBe(64 * MIB);
});

test("the machine's own proxy and its exemptions are honoured, after the run's own checks", async () => {
  const [plain, secured] = [await webServer(), await webServer(undefined, "example.com")];
  const asked: string[] = [];
  const note = ({ method, url, headers }: http.IncomingMessage) =>
    asked.push(`${method} ${url} ${atob(headers["proxy-authorization"]!.slice(6))}`);
  const corporate = http.createServer((request, response) => note(request) && response.end("from the proxy"));
  corporate.on("connect", (request, socket) => {
    note(request);
    if (request.url !== "example.com:443") return void socket.end("HTTP/1.1 407 No\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(net.connect(secured.port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  const proxy = "http://ada:p%40ss@proxy.corp:3128";
  const { visit, connect } = await startRun(
    { network: { allow: ["example.com", "*.example"] } },
    {
      env: { HTTP_PROXY: proxy, https_proxy: proxy, NO_PROXY: "10.0.0.0/8, .direct.example" },
      dns: { "proxy.corp": ["10.0.0.1"], "example.com": [], "inside.example": ["10.0.0.5"] },
      servers: { 3128: await listen(corporate), 80: plain },
    },
  );
  expect((await visit("https://example.com/")).text).toBe("ok");
  expect((await visit("http://example.com/a")).text).toBe("from the proxy");
  expect((await visit("http://a.direct.example/")).text).toBe("ok");
  expect((await visit("http://inside.example/")).status).toBe(403);
  expect((await connect("b.example:443")).reason).toContain("own proxy answered 407");
  expect(asked).toEqual([
    "CONNECT example.com:443 ada:p@ss",
    "GET http://example.com/a ada:p@ss",
    "CONNECT b.example:443 ada:p@ss",
  ]);
});

test("hanging up on a connection that is still being opened does not get round the cap", async () => {
  const { door, connect, questions } = await startRun(
    { network: { unlisted: "ask", max_connections: 2 } },
    { ask: () => new Promise(() => {}) },
  );
  for (const count of [1, 2]) {
    const socket = door("HTTP_PROXY");
    socket.write(`CONNECT h${count}.example:443 HTTP/1.1\r\n\r\n`);
    await expect.poll(() => questions.length).toBe(count);
    socket.destroy();
  }
  await expect.poll(async () => (await connect("h3.example:443")).reason).toContain("already opening 2");
});
