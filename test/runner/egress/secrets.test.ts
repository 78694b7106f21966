import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import zlib from "node:zlib";
import { expect, test } from "vitest";
import { send, startRun } from "./harness.ts";
import { echo, type Handler, webServer } from "./servers.ts";

const VALUE = "made-up/value+$&_0123456789";
const STARS = "*".repeat(VALUE.length);
const REF = "{{secret:TOKEN}}";
const bearer = { headers: { authorization: `Bearer ${REF}` } };

async function start(handler?: Handler, secret: object = {}, env: object = {}) {
  const [api, other, plain] = [
    await webServer(handler, "api.example"),
    await webServer(echo, "other.example"),
    await webServer(handler),
  ];
  const run = await startRun(
    {
      network: { allow: ["*.example", "api.example:8443"], allow_private: ["wiki.example"] },
      secrets: { TOKEN: { from_env: "REAL", hosts: ["api.example", "wiki.example"], ...secret } },
    },
    {
      env: { REAL: `${VALUE}\n`, ...env },
      dns: { "other.example": ["1.1.1.1"], "wiki.example": ["10.0.0.5"] },
      servers: { 443: api, 8443: api, "1.1.1.1:443": other, 80: plain },
    },
  );
  return { ...run, api, other, plain };
}

test("the container is given a placeholder and a certificate, and neither value nor key", async () => {
  const { plan } = await start();
  expect(plan.env).toMatchObject({
    TOKEN: REF,
    NO_PROXY: "127.0.0.1,localhost,0.0.0.0,::1,sandbox,127.0.0.2,127.0.1.1,127.0.0.0/8",
    SSL_CERT_FILE: "/run/test/ca-bundle.pem",
  });
  expect(JSON.stringify([plan, plan.guide({ inputDir: "/in" })])).not.toMatch(/made-up|PRIVATE KEY/);
  expect(plan.missing).toEqual([]);
});

test("a variable that is unset or blank is reported as missing", async () => {
  expect((await start(undefined, {}, { REAL: " " })).plan.missing).toEqual(["REAL"]);
});

test("the value goes into its own header, and not into another, the path, the query or the body", async () => {
  const { visit, api, run } = await start();
  expect(run.facts().secrets).toEqual([]);
  await visit(`https://api.example/${REF}?q=${REF}`, { headers: { ...bearer.headers, "x-note": REF }, body: REF });
  expect(api.seen[0]).toMatchObject({
    url: `/${REF}?q=${REF}`,
    headers: { authorization: `Bearer ${VALUE}`, "x-note": REF },
    body: Buffer.from(REF),
  });
  expect(run.facts().secrets).toEqual([{ name: "TOKEN", exposed: false }]);
});

test("another host, another port and a secret with no hosts get the placeholder", async () => {
  const { visit, api, other, run } = await start();
  await visit("https://other.example/", bearer);
  await visit("https://api.example:8443/", bearer);
  const nowhere = await start(undefined, { hosts: [] });
  await nowhere.visit("https://api.example/", bearer);
  for (const server of [other, api, nowhere.api]) expect(server.seen[0]!.headers).toMatchObject(bearer.headers);
  expect(run.facts().secrets).toEqual([]);
});

test.each([
  [`git:${REF}`, `git:${VALUE}`],
  [`${REF}:x-oauth-basic`, `${VALUE}:x-oauth-basic`],
  [REF, `${VALUE}:`],
  [`git:${encodeURIComponent(REF)}`, `git:${VALUE}`],
])("Basic auth of %s is filled in, and its echo is masked whole", async (given, sent) => {
  const { visit, api } = await start(echo);
  const answer = await visit("https://api.example/", { headers: { authorization: `Basic ${btoa(given)}` } });
  expect(api.seen[0]!.headers.authorization).toBe(`Basic ${btoa(sent)}`);
  expect(JSON.parse(answer.text).headers.authorization).toMatch(/^Basic \*+$/);
});

test.each([
  [true, { key: VALUE, title: VALUE }],
  ["key", { key: VALUE, title: REF }],
])("query = %j opts in", async (query, expected) => {
  const { visit, api } = await start(echo, { query });
  const answer = await visit(`https://api.example/?key=${encodeURIComponent(REF)}&title=${REF}`);
  expect(Object.fromEntries(new URLSearchParams(api.seen[0]!.url.slice(1)))).toEqual(expected);
  expect(answer.text).not.toContain("made-up");
});

test("a value crosses the internet unencrypted only if its entry names port 80", async () => {
  const { visit, connect, plain } = await start();
  expect((await visit("http://api.example/", bearer)).text).toContain("over HTTPS only");
  const inner = (host: string) => ({ headers: { host, ...bearer.headers } });
  expect((await send((await connect("api.example:443")).socket, "/", inner("api.example"))).status).toBe(403);
  expect(plain.seen).toEqual([]);
  await send((await connect("wiki.example:80")).socket, "/", inner("wiki.example"));
  const explicit = await start(undefined, { hosts: ["api.example:80"] });
  await explicit.visit("http://api.example/", bearer);
  for (const { seen } of [plain, explicit.plain]) expect(seen[0]!.headers.authorization).toBe(`Bearer ${VALUE}`);
});

test("the inner Host, the request's target and the TLS name must all match", async () => {
  const { visit, secure, api } = await start();
  for (const host of ["other.example", "api.example:8443"]) {
    expect((await visit("https://api.example/", { headers: { host, ...bearer.headers } })).status).toBe(403);
  }
  const headers = { host: "api.example", ...bearer.headers };
  expect((await send(await secure("api.example:443"), "https://other.example/", { headers })).status).toBe(403);
  await expect(secure("api.example:443", { servername: "other.example" })).rejects.toThrow(/access denied/);
  expect(api.seen).toEqual([]);
});

test("a server whose certificate is untrusted or for another name gets nothing", async () => {
  const untrusted = await start(undefined, {}, { NODE_EXTRA_CA_CERTS: undefined });
  expect((await untrusted.visit("https://api.example/", bearer)).text).toMatch(
    /TLS with api.example failed.*certificate/,
  );
  const misnamed = await start();
  expect((await misnamed.visit("https://wiki.example/", bearer)).text).toContain("does not match");
  expect([untrusted.api.seen, misnamed.api.seen]).toEqual([[], []]);
});

test("an echo is masked in headers, and in a body sent a byte at a time", async () => {
  const { visit } = await start(async (_seen, response) => {
    response.writeHead(302, VALUE, {
      location: `https://other.example/?t=${encodeURIComponent(VALUE)}`,
      "set-cookie": ["a=1", `b=${VALUE}`],
    });
    for (const character of `<${VALUE}>`) await setTimeout(1, response.write(character));
    response.end();
  });
  const answer = await visit("https://api.example/");
  expect(answer).toMatchObject({ status: 302, text: `<${STARS}>`, headers: { "set-cookie": ["a=1", `b=${STARS}`] } });
  expect(answer.headers.location).toMatch(/t=\*+$/);
});

test.each([
  ["content-encoding", "gzip", zlib.gzipSync],
  ["content-encoding", "deflate", zlib.deflateSync],
  ["content-encoding", "br", zlib.brotliCompressSync],
  ["content-encoding", "zstd", zlib.zstdCompressSync],
  ["content-encoding", "gzip, br", (data: string) => zlib.brotliCompressSync(zlib.gzipSync(data))],
  ["transfer-encoding", "gzip, chunked", zlib.gzipSync],
])("an echo is masked under %s: %s", async (header, encoding, compress) => {
  const { visit } = await start((_seen, response) => response.setHeader(header, encoding).end(compress(`<${VALUE}>`)));
  const answer = await visit("https://api.example/");
  expect(answer.text).toBe(`<${STARS}>`);
  expect(answer.headers["content-encoding"]).toBeUndefined();
});

test("a response in an unknown encoding is withheld", async () => {
  const { visit } = await start((_seen, response) => response.setHeader("content-encoding", "lz4").end(VALUE));
  expect(await visit("https://api.example/")).toMatchObject({ status: 502, text: expect.stringContaining("encoding") });
});

test("an exposed secret is handed over, named in the receipt and masked in output", async () => {
  const { plan, run } = await start(undefined, { expose: true }, { REAL: VALUE });
  expect(plan.env.TOKEN).toBe(VALUE);
  expect(run.facts().secrets).toEqual([{ name: "TOKEN", exposed: true }]);
  expect(plan.mask(`a ${VALUE}`)).toBe(`a ${STARS}`);
  expect(await text(Readable.from(VALUE.split("")).pipe(plan.maskStream()))).toBe(STARS);
});

test("output is not held back for a guess at a secret that the agent lacks", async () => {
  const stream = (await start()).plan.maskStream();
  stream.write(`${VALUE} made-`);
  expect(String(stream.read())).toBe(`${STARS} made-`);
});
