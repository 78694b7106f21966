import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { startService } from "#test/support/http-service.ts";
import { recipeFile, step } from "./step.ts";

const TOKEN = "made-up-bridge-token";
const town = makeFolder();
for (const name of ["gt", "bd"]) symlinkSync(`${import.meta.dirname}/fake-town.sh`, town.path(name));
mkdirSync(town.path("web"));
const bridge = spawn(process.execPath, [recipeFile("gastown/bridge.mts"), "0"], {
  cwd: town.dir,
  env: { PATH: `${town.dir}:/usr/bin:/bin`, GASTOWN_BRIDGE_TOKEN: TOKEN },
});
const broker = await startService();
let url: string;

const read = (name: string) => readFileSync(town.path(name), "utf8");
const calls = () => read("calls").split("\n").filter(Boolean);
const setBead = (bead: object) => town.write("bead", JSON.stringify([{ id: "hq-a1", labels: ["sallyport"], ...bead }]));
const ask = (method: string, path: string, body?: string, token = TOKEN) =>
  fetch(url + path, { method, body, headers: { authorization: `Bearer ${token}` } });
const env = {
  GASTOWN_URL: broker.url,
  GASTOWN_TARGETS: "mayor, web, web/crew/mel, web/crew/gone, gone",
  SALLYPORT_ARTIFACT_DIR: town.dir,
};
const submit = (task: string) => step("gastown/town.mts", "submit", env, task);
const later = (command: string) => step("gastown/town.mts", command, { ...env, SALLYPORT_HANDLE: "hq-a1" });

beforeAll(async () => {
  url = /http\S+/.exec(String(await once(bridge.stdout, "data")))![0];
  broker.handle = async ({ url: path, body, response }) => {
    const answer = await ask(response.req.method!, path, body || undefined);
    response.writeHead(answer.status).end(await answer.text());
  };
});
beforeEach(() => town.write("calls", ""));
afterAll(async () => {
  bridge.kill();
  broker.stop();
  await town.remove();
});

test("work goes to the Mayor, outside argv, and is followed until its bead closes", async () => {
  const task = "--force $(fix) the login\npage";
  expect(await submit(task)).toEqual({ handle: "hq-a1", text: "Gas Town has it as hq-a1, with mayor." });
  expect([read("body"), calls().at(-1), read("calls").includes("login")]).toEqual([
    task,
    "gt sling hq-a1 mayor",
    false,
  ]);
  setBead({ status: "in_progress", assignee: "mayor/" });
  expect(await later("status")).toEqual({ state: "running", text: "hq-a1 is in progress, with mayor/." });
  setBead({ status: "closed", close_reason: "Merged.", notes: "Details" });
  expect(await later("status")).toEqual({ state: "succeeded", text: "hq-a1 is closed. Merged." });
  expect(read("hq-a1.md")).toBe("Details");
});

test("another target must be listed, and gets a bead of its own rig", async () => {
  expect(await submit("targets")).toEqual({ state: "succeeded", text: expect.stringContaining("mayor, web") });
  expect(await submit("target: deacon\nStop everything")).toEqual({
    state: "failed",
    text: expect.stringContaining("web/crew/mel"),
  });
  expect(calls()).toEqual([]);
  await submit("Target: Web/Crew/Mel\r\nFix it");
  expect([read("body"), calls().at(-1)]).toEqual(["Fix it", "gt sling web-b2 web/crew/mel"]);
  expect(await submit("target: web Fix it")).toMatchObject({ handle: "web-b2" });
});

test("work that cannot be slung fails, and leaves no open bead", async () => {
  await expect(submit("target: gone Fix it")).rejects.toThrow("no rig gone");
  await expect(submit("target: web/crew/gone Fix it")).rejects.toThrow("502");
  expect(calls().at(-1)).toMatch(/^gt close web-b2/);
});

test("a cancel takes the bead off its hook and closes it", async () => {
  setBead({ status: "hooked", assignee: "mayor/" });
  await later("cancel");
  expect(calls().slice(1)).toEqual([
    "gt unsling hq-a1 mayor/ --force",
    "gt close hq-a1 --reason=Cancelled from Sallyport",
  ]);
});

test("the bridge refuses a wrong token, a flag for a name, and beads that are not its own", async () => {
  setBead({ status: "open", labels: [] });
  const answers = await Promise.all([
    ask("GET", "/work/hq-a1", undefined, "wrong"),
    ask("POST", "/work", JSON.stringify({ target: "--force", task: "x" })),
    ask("GET", "/work/--all"),
    ask("DELETE", "/work/hq-a1"),
  ]);
  expect([answers.map(({ status }) => status), calls()]).toEqual([[401, 400, 404, 404], ["gt show hq-a1 --json"]]);
});
