import { afterAll, beforeAll, expect, test } from "vitest";
import { SallyportClient } from "#client/client.ts";
import type { SignInLink } from "#protocol/console.ts";
import type { CreatedToken } from "#protocol/directory.ts";
import type { Run } from "#protocol/run.ts";
import { FakeRunner } from "#test/support/fake-runner.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";

const config = (adasAgents = `["*"]`) => `
agents = [{ id = "one", kind = "cli", command = "cat" }, { id = "two", kind = "cli", command = "cat" }]
identities = [{ id = "ada" }, { id = "bob" }, { id = "eve" }]
routing = [{ identity = "ada", default_agent = "one", allowed_agents = ${adasAgents} }, { identity = "bob", default_agent = "one" }]
`;

let gateway: TestGateway;
let runner: FakeRunner;

beforeAll(async () => {
  gateway = await startGateway({ config: config() });
  runner = await FakeRunner.start(gateway);
});

afterAll(async () => {
  runner.stop();
  await gateway.stop();
});

const tokenFor = (identity: string, more = {}) =>
  gateway.client.request<CreatedToken>("POST", "/api/tokens", { json: { identity, ...more } });
const clientFor = async (identity: string) =>
  new SallyportClient({ url: gateway.url, token: (await tokenFor(identity)).token });

function trySignIn(body: object, headers = {}) {
  const init = {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "content-type": "application/json", ...headers },
  };
  return fetch(`${gateway.url}/console/sign-in`, init);
}

async function signIn(body: object) {
  const response = await trySignIn(body);
  expect(response.status).toBe(200);
  const cookie = response.headers.get("set-cookie")!.split(";")[0]!;
  return { cookie, authorization: `Bearer ${((await response.json()) as { csrf_token: string }).csrf_token}` };
}

const call = (headers: Record<string, string>, path = "/api/me", method = "GET") =>
  fetch(gateway.url + path, { method, headers });
const statusOf = async (...request: Parameters<typeof call>) => (await call(...request)).status;

test("the page is open to all, under a policy that allows only its own files, and can be revalidated", async () => {
  const page = await fetch(gateway.url);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(page.headers.get("content-security-policy")).not.toMatch(/unsafe|\*|data:|https:/);
  const files = [...(await page.text()).matchAll(/(?:src|href)="([^"]+)"/g)].map(([, path]) => path!);
  expect(files).toHaveLength(3);
  for (const path of files) {
    const etag = (await call({}, path)).headers.get("etag")!;
    expect(await statusOf({ "if-none-match": etag }, path)).toBe(304);
  }
});

test("the cookie is HttpOnly and strict, is Secure over HTTPS, and holds no token", async () => {
  const cookieFrom = async (origin: string) =>
    (await trySignIn({ token: ` ${gateway.adminToken}\n` }, { origin })).headers.get("set-cookie");
  const cookie = await cookieFrom(gateway.url);
  expect(cookie).toMatch(/; Max-Age=604800; Path=\/api; HttpOnly; SameSite=Strict$/);
  expect(cookie).not.toContain(gateway.adminToken);
  expect(await cookieFrom("https://gateway.example")).toContain("; Secure");
});

test("a request needs both the cookie and its own CSRF token", async () => {
  const [mine, other] = [await signIn({ token: gateway.adminToken }), await signIn({ token: gateway.adminToken })];
  expect(await (await call(mine)).json()).toMatchObject({ id: "admin" });
  const halves = [{ cookie: mine.cookie }, { authorization: mine.authorization }, { ...mine, cookie: other.cookie }];
  for (const headers of halves as Record<string, string>[]) {
    expect(await statusOf(headers)).toBe(401);
    expect(await statusOf(headers, "/api/console/sign-out", "POST")).toBe(401);
  }
});

test("a wrong token, a runner's token, a form and another site cannot sign in", async () => {
  const token = gateway.adminToken;
  const tries = await Promise.all([
    trySignIn({ token: "wrong" }),
    trySignIn({ token: gateway.runnerToken }),
    trySignIn({ token }, { "content-type": "text/plain" }),
    trySignIn({ token }, { "sec-fetch-site": "same-site" }),
    trySignIn({ token: "x".repeat(20_000) }),
  ]);
  expect(tries.map(({ status }) => status)).toEqual([401, 401, 400, 403, 413]);
  expect(tries.filter(({ headers }) => headers.has("set-cookie"))).toEqual([]);
});

test("a link signs in once, with no more than its token's scope, and a sign-in cannot make one", async () => {
  const { token } = await tokenFor("admin", { agents: ["one"] });
  const made = await call({ authorization: `Bearer ${token}` }, "/api/console/links", "POST");
  const { secret, expires_at } = (await made.json()) as SignInLink;
  expect(Date.parse(expires_at)).toBeLessThanOrEqual(Date.now() + 600_000);
  const session = await signIn({ link: secret });
  expect((await trySignIn({ link: secret })).status).toBe(410);
  expect(await (await call(session)).json()).toMatchObject({ id: "admin", role: "member" });
  expect(await statusOf(session, "/api/console/links", "POST")).toBe(403);
});

test("a sign-in outlasts a restart, and ends with a sign-out, its token or its identity", async () => {
  const [revoked, disabled] = [await tokenFor("ada"), await tokenFor("eve")];
  const sessions = await Promise.all(
    [gateway.adminToken, revoked.token, disabled.token].map((token) => signIn({ token })),
  );
  const statuses = () => Promise.all(sessions.map((session) => statusOf(session)));
  await gateway.restart();
  expect(await statuses()).toEqual([200, 200, 200]);
  await call(sessions[0]!, "/api/console/sign-out", "POST");
  await gateway.client.request("DELETE", `/api/tokens/${revoked.id}`);
  await gateway.client.request("POST", "/api/identities/eve/disable");
  expect(await statuses()).toEqual([401, 401, 401]);
});

test("a sign-out ends the event streams that it had open", async () => {
  const session = await signIn({ token: gateway.adminToken });
  const echo = runner.onJob;
  runner.onJob = () => undefined;
  const { id } = await gateway.client.createRun({ agent: "one", message: "stay open" });
  const attempt = await runner.attemptFor(id);
  runner.onJob = echo;
  const stream = await call(session, `/api/runs/${id}/events`);
  await call(session, "/api/console/sign-out", "POST");
  await attempt.report([{ type: "text", text: "said afterwards" }]);
  expect(await stream.text()).not.toContain("said afterwards");
});

test("a rerun is a new request of whoever asks, with the same message and files", async () => {
  const [ada, bob] = [await clientFor("ada"), await clientFor("bob")];
  const files = [{ name: "notes.txt", data_base64: btoa("tides") }];
  const { id } = await ada.createRun({ agent: "two", message: "again", session: "mine", files, wait: true });
  const [request, rerun] = [`/api/runs/${id}/request`, `/api/runs/${id}/rerun`];
  expect(await ada.request("GET", request)).toMatchObject({
    message: "again",
    files: [{ name: "notes.txt", size: 5 }],
  });
  await expect(bob.request("GET", request)).rejects.toMatchObject({ code: "not_found" });
  await expect(bob.request("POST", rerun)).rejects.toMatchObject({ code: "not_found" });

  const echo = runner.onJob;
  runner.onJob = async (attempt) => `${attempt.job.message} ${(await attempt.inputFile(0)).toString()}`;
  const again = await gateway.client.request<Run>("POST", rerun);
  expect(again).toMatchObject({ agent: "two", identity: "admin" });
  expect(again.session).toBeUndefined();
  await expect.poll(async () => (await gateway.client.getRun(again.id)).text).toBe("again tides");
  runner.onJob = echo;

  await gateway.configure(config("[]"));
  await expect(ada.request("POST", rerun)).rejects.toMatchObject({ code: "agent_not_allowed" });
});
