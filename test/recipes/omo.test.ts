import { afterAll, beforeEach, expect, test } from "vitest";
import { loadRecipe } from "#cli/recipes/recipe.ts";
import { startService } from "#test/support/http-service.ts";
import { step } from "./step.ts";

const SISYPHUS = "\u200bSisyphus - ultraworker";
const server = await startService();
const granted = loadRecipe("omo").agent.brokers.OPENCODE_URL.paths;
let routes: Record<string, unknown>;

const said = (info: object = {}) => [
  {
    info: { role: "assistant", time: { completed: Date.now() - 60_000 }, ...info },
    parts: [
      { type: "reasoning", text: "Hm" },
      { type: "text", text: "Fixed." },
    ],
  },
];
const run = (command: string, input = "", agent = "sisyphus") =>
  step("omo/omo.mts", command, { OPENCODE_URL: server.url, OMO_AGENT: agent, SALLYPORT_HANDLE: "ses_1" }, input);

server.handle = ({ url, body, headers, response }) => {
  const route = `${response.req.method} ${url.split("?")[0]}`;
  if (!(route in routes) || !granted.includes(route.replace(/ses_\d/, "*"))) return response.writeHead(404).end();
  if (body && headers["content-type"] !== "application/json") return response.writeHead(415).end();
  if (!route.endsWith("prompt_async")) return response.end(JSON.stringify(routes[route]));
  return response.writeHead(JSON.parse(body).agent === SISYPHUS ? 204 : 400).end();
};
beforeEach(() => {
  server.requests = [];
  routes = {
    "GET /agent": [{ name: "Sisyphus-Junior" }, { name: SISYPHUS }],
    "POST /session": { id: "ses_1" },
    "POST /session/ses_1/prompt_async": null,
    "GET /session/status": { ses_9: { type: "busy" } },
    "GET /session/ses_1/children": [{ id: "ses_2" }],
    "GET /session/ses_2/children": [],
    "GET /session/ses_1/todo": [],
    "GET /session/ses_1/message": said(),
    "POST /session/ses_1/abort": true,
    "POST /session/ses_2/abort": true,
  };
});
afterAll(() => server.stop());

test("the task goes to OmO's agent, and nowhere if the server lacks it", async () => {
  expect(await run("submit", "x", "atlas")).toEqual({
    state: "failed",
    text: expect.stringContaining("Is OmO installed"),
  });
  expect(server.requests).toHaveLength(1);
  expect(await run("submit", "Fix it")).toMatchObject({ handle: "ses_1" });
  expect(JSON.parse(server.requests.at(-1)!.body).parts).toEqual([{ type: "text", text: "Fix it" }]);
});

const todo = {
  "GET /session/ses_1/todo": [
    { content: "Plan", status: "completed" },
    { content: "Test", status: "pending" },
  ],
};
const last = (info: object) => ({ "GET /session/ses_1/message": said(info) });

test.for([
  ["all is idle", {}, "succeeded", "Fixed."],
  ["a child works", { "GET /session/status": { ses_2: { type: "busy" } } }, "running", ""],
  ["the task is not yet answered", last({ role: "user" }), "running", ""],
  ["it has only just stopped", last({ time: { completed: Date.now() + 3_600_000 } }), "running", ""],
  ["a todo is open", todo, "running", "1 of 2 done. Next: Test"],
  [
    "a todo was abandoned",
    { ...todo, ...last({ time: { completed: 1 } }) },
    "failed",
    "OmO stopped with 1 of 2 done. Next: Test",
  ],
  ["the model failed", last({ error: { name: "APIError", data: { message: "No credit" } } }), "failed", "No credit"],
] as const)("status when %s", async ([, changes, state, text]) => {
  Object.assign(routes, changes);
  expect(await run("status")).toEqual({ state, text });
});

test("a cancel aborts the session and its children", async () => {
  await run("cancel");
  expect(server.requests.map(({ url }) => url).slice(-2)).toEqual(["/session/ses_1/abort", "/session/ses_2/abort"]);
});
