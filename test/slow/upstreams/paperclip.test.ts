/** The real Paperclip. Its agent is a small script, run by Paperclip's `process` adapter, that works through the API. */
import { afterAll, beforeAll, expect, test } from "vitest";
import type { AgentList } from "#protocol/diagnostics.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { startPaperclip, type Paperclip } from "./paperclip.ts";

const WORKER = `
  const { PAPERCLIP_API_URL, PAPERCLIP_API_KEY, PAPERCLIP_RUN_ID, PAPERCLIP_COMPANY_ID, PAPERCLIP_AGENT_ID } = process.env;
  async function api(method, route, body) {
    const headers = { authorization: "Bearer " + PAPERCLIP_API_KEY, "x-paperclip-run-id": PAPERCLIP_RUN_ID };
    if (body && !(body instanceof FormData)) [body, headers["content-type"]] = [JSON.stringify(body), "application/json"];
    const response = await fetch(PAPERCLIP_API_URL + "/api" + route, { method, headers, body });
    if (!response.ok) throw new Error(route + ": " + (await response.text()));
    return response;
  }
  const company = "/companies/" + PAPERCLIP_COMPANY_ID;
  const [issue] = await (await api("GET", company + "/issues?status=todo,in_progress&assigneeAgentId=" + PAPERCLIP_AGENT_ID)).json();
  if (!issue) process.exit();
  const route = "/issues/" + issue.id;
  await api("POST", route + "/comments", { body: "Working on it." });
  if (issue.title.includes("for ever")) await new Promise((resolve) => setTimeout(resolve, 600000));
  const [given] = await (await api("GET", route + "/attachments")).json();
  const form = new FormData();
  const text = await (await api("GET", "/attachments/" + given.id + "/content")).text();
  form.set("file", new File([text.toUpperCase()], "loud.txt", { type: "text/plain" }));
  await api("POST", company + route + "/attachments", form);
  await api("PATCH", route, { status: "done", comment: "It is in capitals now." });
`;

let paperclip: Paperclip;
let gateway: TestGateway;

beforeAll(async () => {
  paperclip = await startPaperclip();
  const { url, api, companyId } = paperclip;
  const adapterConfig = { command: process.execPath, args: ["--input-type=module", "--eval", WORKER] };
  const worker = await api("POST", `/companies/${companyId}/agents`, {
    name: "Worker",
    adapterType: "process",
    adapterConfig,
  });
  const { token } = await api("POST", "/board-api-keys", { name: "Sallyport" });
  const keys = `kind = "paperclip", endpoint = "${url}", api_key_env = "KEY", company_id = "${companyId}"`;
  const config = `agents = [{ id = "acme", ${keys}, assignee_id = "${worker.id}" }, { id = "typo", ${keys}, assignee_id = "worker" }]`;
  gateway = await startGateway({ config, env: { KEY: token } });
});

afterAll(async () => {
  await Promise.all([paperclip?.stop(), gateway?.stop()]);
});

test("the probe passes, and names the agents when the assignee is wrong", async () => {
  const { agents } = await gateway.client.request<AgentList>("GET", "/api/agents");
  expect(agents).toMatchObject([
    { state: "ready" },
    { state: "unreachable", fix: expect.stringContaining("(Worker)") },
  ]);
});

test("an issue with a file is worked on, and its summary and new file come back", async () => {
  const files = [{ name: "quiet.txt", type: "text/plain", data_base64: btoa("hello") }];
  const run = await gateway.client.createRun({ agent: "acme", message: "Make this loud", files, wait: true });
  expect(run).toMatchObject({ text: "It is in capitals now.", artifacts: [{ name: "loud.txt" }] });
  expect(await (await fetch(run.artifacts[0]!.url)).text()).toBe("HELLO");
});

test("progress is relayed, and a cancel after a restart of the gateway stops Paperclip's run", async () => {
  const { id } = await gateway.client.createRun({ agent: "acme", message: "Think for ever" });
  for await (const event of gateway.client.events(id)) if (JSON.stringify(event).includes("Working on it.")) break;
  await gateway.restart();
  await gateway.client.cancelRun(id);
  expect((await Array.fromAsync(gateway.client.events(id))).at(-1)).toMatchObject({ code: "cancelled" });
  const issues = await paperclip.api("GET", `/companies/${paperclip.companyId}/issues?status=cancelled`);
  expect(issues).toMatchObject([{ title: "Think for ever" }]);
  await expect
    .poll(() => paperclip.api("GET", `/issues/${issues[0].id}/runs`))
    .toMatchObject([{ status: "cancelled" }]);
});
