import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { gatewayPart } from "#protocol/config/config.ts";
import { urlBelow } from "#protocol/relay.ts";
import { startService, type Received } from "#test/support/http-service.ts";
import { startStack } from "#test/support/stack.ts";

const SECRET = `whsec_${btoa("made-up signing secret")}`;
const LAN_KEY = "made-up-lan-key";

let service: Awaited<ReturnType<typeof startService>>;
let stack: Awaited<ReturnType<typeof startStack>>;

const chunk = (delta: object, finish_reason?: string) =>
  `data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`;
const stream =
  (...frames: string[]) =>
  ({ response }: Received) =>
    response.writeHead(200, { "content-type": "text/event-stream" }).end(frames.join(""));
const firstRequest = async () => {
  await expect.poll(() => service.requests).not.toEqual([]);
  return service.requests[0]!;
};
const endOf = async (id: string) => {
  await Array.fromAsync(stack.client.events(id));
  return stack.client.getRun(id);
};

beforeAll(async () => {
  service = await startService();
  const config = `agents = [
    { id = "model", kind = "openai-compat", endpoint = "${service.url}", api_key_env = "KEY", model = "m" },
    { id = "lan", kind = "openai-compat", endpoint = "${service.url}/lan/v1", api_key_env = "LAN_KEY", via = "runner" },
    { id = "service", kind = "http", endpoint = "${service.url}/job", signing_secret_env = "SECRET" },
    { id = "hasty", kind = "http", endpoint = "${service.url}/job", signing_secret_env = "SECRET", timeout_ms = 200 },
  ]`;
  stack = await startStack({ config, env: { KEY: "made-up-key", SECRET }, runnerEnv: { LAN_KEY } });
});
beforeEach(() => {
  service.requests = [];
  service.handle = () => undefined;
});
afterAll(async () => {
  service.stop();
  await stack.stop();
});

describe.each([
  ["model", "/v1/chat/completions", "made-up-key"],
  ["lan", "/lan/v1/chat/completions", LAN_KEY],
])("openai-compat as %s", (agent, path, key) => {
  test("streams its answer, and is sent its session's history", async () => {
    service.handle = stream(chunk({ content: "Hel" }), chunk({ content: "lo" }, "stop"), "data: [DONE]\n\n");
    const run = await stack.client.createRun({ agent, message: "one", session: agent, wait: true });
    expect(await Array.fromAsync(stack.client.events(run.id))).toMatchObject([
      { text: "Hel" },
      { text: "lo" },
      { text: "Hello" },
    ]);
    await stack.client.createRun({ agent, message: "two", session: agent, wait: true });
    const { url, headers, body } = service.requests[1]!;
    expect([url, headers.authorization]).toEqual([path, `Bearer ${key}`]);
    expect(JSON.parse(body).messages.map(({ content }) => content)).toEqual(["one", "Hello", "two"]);
  });

  test.each<[string, (received: Received) => unknown, string]>([
    [
      "an error in the stream",
      stream(chunk({ content: "half" }), 'data: {"error":{"message":"Overloaded"}}\n\n'),
      "Overloaded",
    ],
    ["a stream that breaks off", stream(chunk({ content: "half" })), "broke off"],
    ["a redirect", ({ response }) => response.writeHead(307, { location: "/elsewhere" }).end(), "not followed"],
    ["a dropped connection", ({ response }) => response.destroy(), "not sent again"],
    [
      "a refused key",
      ({ response, headers }) => response.writeHead(401).end(JSON.stringify({ error: headers.authorization })),
      "refused our credentials",
    ],
  ])("%s fails the run after one call", async (_name, handle, message) => {
    service.handle = handle;
    const { error } = await stack.client.createRun({ agent, message: "x", wait: true });
    expect(error).toMatchObject({ code: "upstream_error", message: expect.stringContaining(message) });
    expect(service.requests).toHaveLength(1);
  });

  test("a cancel hangs up", async () => {
    const { id } = await stack.client.createRun({ agent, message: "x" });
    const { response } = await firstRequest();
    await stack.client.cancelRun(id);
    expect((await endOf(id)).status).toBe("cancelled");
    await expect.poll(() => response.destroyed).toBe(true);
  });
});

test("the gateway never learns the endpoint or key of an agent behind a runner", async () => {
  service.handle = (received) => stream(chunk({ content: received.headers.authorization }, "stop"))(received);
  expect((await stack.client.createRun({ agent: "lan", message: "x", wait: true })).text).toMatch(/^Bearer \*+$/);
  expect(JSON.stringify(gatewayPart(stack.gateway.config))).not.toMatch(/\/lan\/v1|LAN_KEY/);
});

test.each(["/../x", "/%2e%2e/x", "/a/..%2f..%2fx", "@evil.example", ".evil.example", "x", "/..\\x"])(
  "the path %s does not leave its endpoint",
  (path) => {
    expect(urlBelow("https://agent.example/base", path)).toBeUndefined();
  },
);

test.each([
  ["https://10.0.0.1", "private address"],
  ["https://[fe80::1]", "private address"],
  ["https://0xa9fea9fe", "private address"],
  ["http://agent.example", "must be https"],
  ["https://me:pw@agent.example", "must not hold a password"],
])("the endpoint %s is refused by the config", (endpoint, message) => {
  expect(() =>
    parseConfig(`agents = [{ id = "a", kind = "openai-compat", endpoint = "${endpoint}" }]`, "sallyport.toml"),
  ).toThrow(message);
});

describe("http", () => {
  test("gets a signed request, and may answer at once with files", async () => {
    const files = [
      { name: "a.txt", type: "text/plain", data_base64: btoa("file") },
      { name: "bad", data_base64: "*" },
    ];
    service.handle = ({ response }) => response.end(JSON.stringify({ text: "done", files }));
    const run = await stack.client.createRun({ agent: "service", message: "work", wait: true });
    const { body, headers } = await firstRequest();
    expect(new Webhook(SECRET).verify(body, headers as Record<string, string>)).toMatchObject({
      message: "work",
      identity: "admin",
    });
    expect(run).toMatchObject({ text: "done", rejected_artifacts: [{ name: "bad" }] });
    expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("file");
  });

  test("may answer by callback, after a restart, with its run's token alone", async () => {
    service.handle = ({ response }) => response.writeHead(202).end();
    const { id } = await stack.client.createRun({ agent: "service", message: "x" });
    const { callback } = JSON.parse((await firstRequest()).body);
    const reply = async (json: object, token = callback.token) =>
      (
        await fetch(callback.url, {
          method: "POST",
          headers: { authorization: `Bearer ${token}` },
          body: JSON.stringify(json),
        })
      ).status;
    expect(await reply({ progress: "halfway" })).toBe(200);
    await stack.gateway.restart();
    expect(await reply({ requestId: id, text: "forged" }, stack.adminToken)).toBe(401);
    expect([await reply({ text: "late answer" }), await reply({ text: "again" })]).toEqual([200, 202]);
    expect(await Array.fromAsync(stack.client.events(id))).toMatchObject([
      { message: "service has taken the work." },
      { message: "halfway" },
      { text: "late answer" },
    ]);
    expect(service.requests).toHaveLength(1);
  });

  test("a call that a restart cut short is not sent again", async () => {
    const { id } = await stack.client.createRun({ agent: "service", message: "x" });
    await firstRequest();
    await stack.gateway.restart();
    expect((await endOf(id)).error?.message).toContain("not sent again");
    expect(service.requests).toHaveLength(1);
  });

  test("one that never answers times out", async () => {
    expect((await stack.client.createRun({ agent: "hasty", message: "x", wait: true })).error?.code).toBe("timeout");
  });
});
