import { expect, test } from "vitest";
import { sandboxFactsSchema } from "#protocol/receipt.ts";
import { MAX_QUESTIONS } from "#runner/egress/gate.ts";
import { startRun } from "./harness.ts";
import { PUBLIC, webServer } from "./servers.ts";

const web = await webServer();
const servers = { 80: web, 443: web, 8080: web };
const allowAll = async ({ id }: { id: string }) => ({ id, allowed: true, reason: "allowed by ada" });

const PRIVATE =
  `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192
  192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::a00:1
  64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1`.split(/\s+/);

test("nothing is allowed by default, a refused name is never looked up, and the agent is told why", async () => {
  const { visit, connect, lookups, dials, events } = await startRun({}, { servers });
  expect(await visit("http://example.com/")).toMatchObject({
    status: 403,
    text: expect.stringContaining("example.com:80 is not in network.allow"),
  });
  const reason = "example.com:443 is not in network.allow";
  expect(await connect("EXAMPLE.com.:443")).toMatchObject({ status: 403, reason: `Sallyport: ${reason}` });
  expect([lookups, dials]).toEqual([[], []]);
  expect(events[1]).toEqual({ type: "egress", host: "example.com", port: 443, allowed: false, reason });
});

test("the address that was checked is the one dialled, and a later private answer is refused", async () => {
  const answers = [[PUBLIC], ["127.0.0.1"]];
  const { connect, dials } = await startRun(
    { network: { allow: ["*.example.com"] } },
    { servers, dns: { "a.example.com": () => answers.shift()! } },
  );
  expect((await connect("a.example.com:443")).status).toBe(200);
  expect((await connect("a.example.com:443")).status).toBe(403);
  expect(dials).toEqual([`${PUBLIC}:443`]);
});

test("an allowed name is refused if any of its addresses is private", async () => {
  const dns = Object.fromEntries(PRIVATE.map((address, index) => [`n${index}.example.com`, [PUBLIC, address]]));
  const { connect, dials } = await startRun({ network: { allow: ["*.example.com"] } }, { dns });
  for (const name of Object.keys(dns)) expect((await connect(`${name}:443`)).reason, dns[name]![1]).toMatch(/private/);
  expect(dials).toEqual([]);
});

test("public IPv6, and NAT64 to a public address, pass; the next address is tried when one is down", async () => {
  const addresses = ["2606:4700::1111", "64:ff9b::101:101", PUBLIC];
  const { visit, dials } = await startRun(
    { network: { allow: ["example.com"] } },
    { dns: { "example.com": addresses }, servers: { [`${PUBLIC}:80`]: web } },
  );
  expect((await visit("http://example.com/")).text).toBe("ok");
  expect(dials).toEqual(addresses.map((address) => `${address}:80`));
});

test("a private address is never asked about, however it is spelled", async () => {
  const { connect, questions, dials, lookups } = await startRun({ network: { unlisted: "ask" } }, { ask: allowAll });
  const literal = PRIVATE.map((address) => (address.includes(":") ? `[${address}]` : address));
  for (const host of [...literal, "2130706433", "0x7f.1", "017700000001", "0", "localhost", "a.LOCALHOST."]) {
    expect((await connect(`${host}:80`)).reason, host).toMatch(/private address/);
  }
  expect([questions, dials, lookups]).toEqual([[], [], []]);
});

test.each([
  [{ allow: ["10.0.0.5:8080"] }, "10.0.0.5:8080", 200],
  [{ allow: ["10.0.0.5:8080"] }, "[::ffff:a00:5]:8080", 200],
  [{ allow: ["10.0.0.5:8080"] }, "10.0.0.5:80", 403],
  [{ allow: ["10.0.0.5:8080", "wiki.corp:8080"] }, "wiki.corp:8080", 403],
  [{ allow_private: ["wiki.corp"] }, "wiki.corp:80", 200],
  [{ allow_private: ["wiki.corp"] }, "wiki.corp:8080", 403],
  [{ allow: ["wiki.corp:8080"], allow_private: ["*.corp"] }, "wiki.corp:8080", 200],
  [{ allow: ["wiki.corp"], allow_private: ["wiki.corp:8080"] }, "wiki.corp:80", 403],
  [{ allow: ["wiki.corp"], allow_private: ["10.0.0.0/8"] }, "wiki.corp:80", 200],
  [{ allow: ["wiki.corp"], allow_private: ["192.168.0.0/16"] }, "wiki.corp:80", 403],
  [{ allow_private: ["10.0.0.0/8"] }, "10.0.0.5:80", 403],
])("%j answers %s with %i", async (network, target, status) => {
  const { visit } = await startRun({ network }, { servers, dns: { "wiki.corp": ["10.0.0.5"] } });
  expect((await visit(`http://${target}/`)).status).toBe(status);
});

test("a new host is asked about once, and is looked up only after the answer", async () => {
  const answer = Promise.withResolvers<void>();
  const { visit, questions, lookups } = await startRun(
    { network: { unlisted: "ask" } },
    { servers, ask: (request) => answer.promise.then(() => allowAll(request)) },
  );
  const waiting = Promise.all([visit("http://new.example/a"), visit("http://NEW.example./b")]);
  await expect.poll(() => questions).toEqual([{ id: "host-1", kind: "host", subject: "new.example:80" }]);
  expect(lookups).toEqual([]);
  answer.resolve();
  expect((await waiting).map(({ text }) => text)).toEqual(["ok", "ok"]);
  expect(questions).toHaveLength(1);
});

test("an approval does not open a private address", async () => {
  const { visit, dials } = await startRun(
    { network: { unlisted: "ask", allow_private: ["10.0.0.0/8"] } },
    { ask: allowAll, dns: { "new.example": ["10.0.0.5"] } },
  );
  expect((await visit("http://new.example/")).status).toBe(403);
  expect(dials).toEqual([]);
});

test("a denial holds for the run, and questions, events and the receipt are bounded", async () => {
  const { visit, run, events, questions, lookups } = await startRun(
    { network: { unlisted: "ask", allow: ["good.example"] } },
    { servers, ask: async ({ id }) => ({ id, allowed: false, reason: "denied by ada" }) },
  );
  for (let n = 0; n < 250; n++) await visit(`http://h${n}.example/`);
  expect((await visit("http://h0.example/")).text).toContain("was not approved: denied by ada");
  await visit("http://good.example/");
  expect(questions).toHaveLength(MAX_QUESTIONS);
  expect(lookups).toEqual(["good.example"]);
  expect(events).toHaveLength(101);
  const hosts = sandboxFactsSchema.shape.hosts.parse(run.facts().hosts);
  expect(hosts[0]).toMatchObject({ host: "good.example", allowed: true });
  expect(hosts.at(-1)).toMatchObject({ host: "(others)", allowed: false, connections: 151 });
});
