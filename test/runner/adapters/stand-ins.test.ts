/** Adapters whose programs cannot be installed, and what real programs cannot be made to do, against scripted stand-ins. */
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { stringify } from "smol-toml";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { probe } from "#runner/agents/probe.ts";
import { makeFolder } from "#test/support/cli.ts";
import { startGateway, type TestGateway } from "#test/support/gateway.ts";
import { png } from "#test/support/platforms/png.ts";
import { packageRoot, startTestRunner, type TestRunner } from "#test/support/runner.ts";
import { watch } from "./support.ts";

vi.mock("#runner/agents/probe.ts", { spy: true });

const EXAMPLE = path.join(packageRoot, "docs/examples/droid-adapter");
const folder = makeFolder();
let gateway: TestGateway;
let runner: TestRunner;

const standIn = (id: string, kind: string, script: string, keys = {}) => ({
  id,
  kind,
  warm: 0,
  copy: ["stand-ins"],
  command: `/recipe/stand-ins/${script}.js`,
  ...keys,
});
const droid = { adapter: "droid", permissions: "reads", capabilities: ["sessions"] };
const agents = [
  standIn("cursor", "cursor-cli", "print-mode", { model: "composer" }),
  standIn("dirac", "dirac-cli", "print-mode"),
  standIn("droid", "plugin", "print-mode", droid),
  standIn("boastful", "plugin", "print-mode", { ...droid, capabilities: ["approval_interception"] }),
  standIn("absent", "plugin", "print-mode", { adapter: "other" }),
  standIn("acp", "acp", "acp-agent", { mode: "careful", state_folders: [".stand-in"], allow_model_override: true }),
  standIn("live", "acp", "acp-agent", {
    state_folders: [".stand-in"],
    lifetime: "session",
    probe: false,
    images: false,
  }),
  standIn("signed-out", "acp", "acp-agent", { args: ["--signed-out"] }),
  standIn("missing", "acp", "no-such-agent"),
];

beforeAll(async () => {
  await folder.json(["adapters", "add", EXAMPLE]);
  gateway = await startGateway({
    config: stringify({ agents, limits: { session_bytes: 100_000 } }),
    dir: import.meta.dirname,
  });
  const { config, url, runnerToken: token } = gateway;
  runner = await startTestRunner({ config, url, token, stateDir: folder.path(".sallyport") });
});
afterAll(async () => {
  await runner.stop();
  await Promise.all([gateway.stop(), folder.remove()]);
});

const run = (agent: string, script: object, more = {}) =>
  watch(gateway.client, { agent, message: JSON.stringify(script), ...more });
const offering = (agent: string) => runner.presence().agents.find(({ id }) => id === agent);

describe("acp", () => {
  const cost = (amount: number) => ({
    sessionUpdate: "usage_update",
    used: 5,
    size: 9,
    cost: { amount, currency: "USD" },
  });

  test("the probe tells the three states apart", () => {
    expect(offering("acp")).toMatchObject({ state: "ready" });
    expect(offering("signed-out")).toMatchObject({
      state: "needs_credentials",
      detail: expect.stringContaining("brokers"),
    });
    expect(offering("missing")).toMatchObject({
      state: "unreachable",
      detail: expect.stringContaining("Install the program"),
    });
  });

  test("diagnostics and dry runs serve what the probe found, and it is not repeated for the same launch", async () => {
    const probes = () => vi.mocked(probe).mock.calls.filter(([{ blueprint }]) => blueprint.agent.id === "acp").length;
    const before = probes();
    const { agents: listed } = await gateway.client.request("GET", "/api/diagnostics");
    for (const id of ["acp", "signed-out", "missing"]) {
      const { state, detail } = offering(id)!;
      const { agent } = await gateway.client.request("POST", `/api/agents/${id}/dry-run`, { json: {} });
      expect([agent.state, agent.detail ?? ""]).toEqual([state, expect.stringContaining(detail ?? "")]);
      expect(listed).toContainEqual(agent);
    }
    await runner.reload(gateway.config);
    expect(probes()).toBe(before);
    const changed = gateway.config.agents.map((agent) => (agent.id === "acp" ? { ...agent, args: ["--new"] } : agent));
    await runner.reload({ ...gateway.config, agents: changed });
    await expect.poll(() => [probes(), offering("acp")?.state]).toEqual([before + 1, "ready"]);
  });

  test("a loaded session gets its mode again, replays nothing, and costs only its new turn", async () => {
    const first = await run("acp", { updates: [cost(0.25)] }, { session: "a" });
    expect(first).toMatchObject({ text: "careful usual", usage: { cost_usd: 0.25 } });
    const second = await run("acp", { updates: [cost(0.35)] }, { session: "a", model: "other" });
    expect(second).toMatchObject({ text: "careful other", usage: { cost_usd: 0.1 } });
    expect(second.said("text")).toBe("careful other");
    expect(second.events).toContainEqual(expect.objectContaining({ type: "session", resumed: true }));
  });

  test("a session outlasts a failure to load it, unless the agent says that it is unknown", async () => {
    const failing = (message: string) => {
      const data_base64 = btoa(JSON.stringify({ code: -32_603, message }));
      return run("acp", {}, { session: "outage", files: [{ name: "load-error", data_base64 }] });
    };
    const resumed = ({ events }) => events.findLast(({ type }) => type === "session").resumed;
    await run("acp", {}, { session: "outage" });
    expect((await failing("503 from the session store")).events.at(-1)).toMatchObject({
      type: "error",
      retryable: true,
    });
    expect((await failing("Model not found")).error?.message).toContain("start a new one");
    expect(resumed(await run("acp", {}, { session: "outage" }))).toBe(true);
    expect(resumed(await failing("Session s-1 not found"))).toBe(false);
  });

  test("a live agent's turn that could not be saved is not paid for again", async () => {
    await run("live", { updates: [cost(0.25)] }, { session: "b" });
    const unsaved = await run("live", { updates: [cost(0.75)], bloat: 20_000 }, { session: "b" });
    expect(unsaved.events).toContainEqual(expect.objectContaining({ message: expect.stringContaining("not saved") }));
    expect((await run("live", { updates: [cost(0.85)] }, { session: "b" })).usage?.cost_usd).toBe(0.1);
  });

  test("with images = false, a photo is not shown", async () => {
    const files = [{ name: "a.png", type: "image/png", data_base64: png(8, 8).toString("base64") }];
    expect((await run("acp", {}, { files })).text).toBe("image/png careful usual");
    expect((await run("live", {}, { files })).text).toBe("auto usual");
  });

  test("updates make one transcript, and the reply is what follows the last call", async () => {
    const text = (words: string) => ({ type: "text", text: words });
    const diff = { type: "diff", path: "a.txt", oldText: "one\n", newText: "two\n" };
    const done = await run("acp", {
      updates: [
        { sessionUpdate: "agent_thought_chunk", content: text("Hm.") },
        { sessionUpdate: "agent_message_chunk", content: text("Let me see.") },
        { sessionUpdate: "plan", entries: [{ content: "Edit", priority: "high", status: "in_progress" }] },
        { sessionUpdate: "tool_call", toolCallId: "1", title: "Edit a.txt", kind: "edit", content: [diff] },
        { sessionUpdate: "from_the_future" },
        { sessionUpdate: "tool_call_update", toolCallId: "1", status: "completed", rawOutput: "ok" },
        cost(0),
      ],
    });
    expect([done.text, done.said("text"), done.said("thinking")]).toEqual([
      "careful usual",
      "Let me see.\n\ncareful usual",
      "Hm.",
    ]);
    expect(done.calls).toMatchObject([
      { status: "completed", title: "Edit a.txt", output: "ok", diff: expect.stringContaining("-one\n+two\n") },
    ]);
    expect(done.events).toContainEqual(expect.objectContaining({ plan: [{ text: "Edit", status: "in_progress" }] }));
    expect(done.events).toContainEqual(expect.objectContaining({ context: { used: 5, size: 9 } }));
  });

  test("a crash closes the open call, and quotes the program", async () => {
    const done = await run("acp", {
      updates: [{ sessionUpdate: "tool_call", toolCallId: "1", title: "Work" }],
      crash: "Out of ink",
    });
    expect(done.error).toMatchObject({
      code: "exit_nonzero",
      message: "The agent exited with status 3. It said: Out of ink",
    });
    expect(done.calls).toMatchObject([{ title: "Work", status: "failed" }]);
  });

  test.for([
    [{ error: { code: -32_603, message: "429 Too Many Requests" } }, true],
    [{ stopReason: "refusal" }, false],
  ] as const)("%j fails the run, and says whether to retry", async ([script, retryable]) => {
    expect((await run("acp", script)).events.at(-1)).toMatchObject({
      type: "error",
      code: "upstream_error",
      retryable,
    });
  });
});

describe("cursor-cli", () => {
  const says = (text: string, more = {}) => ({
    type: "assistant",
    message: { content: [{ type: "text", text }] },
    ...more,
  });
  const result = (text: string) => ({ type: "result", is_error: false, result: text, session_id: "chat-1" });

  test("deltas are not repeated, and a refused call has failed", async () => {
    const shell = (subtype: string, more = {}) => ({
      type: "tool_call",
      subtype,
      call_id: "1",
      tool_call: { shellToolCall: { args: { command: "ls" }, ...more } },
    });
    const lines = [
      says("Look", { timestamp_ms: 1 }),
      says("Look", { timestamp_ms: 2, model_call_id: "m" }),
      shell("started"),
      shell("completed", { result: { rejected: {} } }),
      says("Done", { timestamp_ms: 3 }),
      says("Done"),
      result("LookDone"),
    ];
    const done = await run("cursor", { lines }, { session: "c" });
    expect([done.text, done.said("text")]).toEqual(["Done", "Look\n\nDone"]);
    expect(done.calls).toMatchObject([{ name: "shell", title: "ls", status: "failed" }]);

    const next = await run(
      "cursor",
      { lines: [result("$SEEN")], show: "/home/agent/.cursor/cli-config.json" },
      { session: "c" },
    );
    const { argv, file } = JSON.parse(next.text);
    expect(argv).toEqual(expect.arrayContaining(["--resume=chat-1", "--model=composer"]));
    expect(argv).not.toContain("--force");
    expect(JSON.parse(file).permissions.deny).toContain("Shell(*)");
  });

  test("exit 0 with no result is a failure", async () => {
    expect((await run("cursor", { lines: [says("Half", { timestamp_ms: 1 })] })).error?.code).toBe("upstream_error");
  });
});

describe("dirac-cli", () => {
  const says = (say: string, text: string, partial = false) => ({ type: "say", say, text, partial });

  test("the reply is the last completion_result, and nothing else", async () => {
    const lines = [
      "Starting",
      says("api_req_started", '{"request":"internal"}'),
      says("completion_result", "An early try"),
      says("completion_result", "$SEEN"),
      says("completion_result", "Half a", true),
      says("text", "An afterthought"),
    ];
    const done = await run("dirac", { lines });
    expect(JSON.parse(done.text)).toEqual({ argv: ["--json"] });
    expect(done.said("text")).toBe(done.text);
  });

  test("cards are read too", async () => {
    const card = (fields: object) => ({ id: "m", content: { type: "card", card: { status: "success", ...fields } } });
    const request = { id: "r", content: { type: "api_status", status: { tokensIn: 7, tokensOut: 2, cost: 0.5 } } };
    const lines = [
      request,
      request,
      card({ id: "1", header: "Read a.txt" }),
      card({ id: "2", kind: "task_completion", header: "Task Completed", body: "Fixed." }),
    ];
    expect(await run("dirac", { lines })).toMatchObject({
      text: "Fixed.",
      calls: [{ title: "Read a.txt", status: "completed" }],
      usage: { input_tokens: 7, output_tokens: 2, cost_usd: 0.5 },
    });
  });

  test("without a completion there is no reply", async () => {
    expect(await run("dirac", { lines: [says("text", "Working")] })).toMatchObject({ status: "failed", text: "" });
  });
});

describe("plugins", () => {
  test("the example takes a session's turns", async () => {
    const lines = [{ type: "result", is_error: false, result: "$SEEN", session_id: "d-1" }];
    await run("droid", { lines }, { session: "d" });
    const done = await run("droid", { lines }, { session: "d" });
    expect(JSON.parse(done.text).argv).toEqual(["exec", "--output-format", "json", "--session-id=d-1"]);
    expect((await run("droid", { stderr: "No credit", code: 1 })).error?.message).toBe("The agent failed: No credit");
  });

  test("an agent cannot promise more than its adapter, or name one that is not there", () => {
    expect(offering("boastful")).toMatchObject({
      state: "unreachable",
      detail: expect.stringContaining("lacks approval_interception"),
    });
    expect(offering("absent")).toMatchObject({
      state: "unreachable",
      detail: expect.stringContaining("sallyport adapters add"),
    });
  });

  test("a package that is no adapter is not kept, and one that is can be removed", async () => {
    mkdirSync(folder.path("wrong"));
    folder.write("wrong/package.json", JSON.stringify({ name: "wrong", version: "1.0.0", type: "module" }));
    folder.write("wrong/index.js", 'export default { name: "wrong", capabilities: [] };');
    expect(await folder.run(["adapters", "add", "wrong"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("launch"),
    });
    expect((await folder.json(["adapters", "list"])).adapters).toMatchObject([{ name: "droid" }]);
    await folder.json(["adapters", "remove", "droid"]);
    expect((await folder.json(["adapters", "list"])).adapters).toEqual([]);
  });

  test("a packed npm package is installed, and loads", async () => {
    const packed = execFileSync("npm", ["pack", "--silent", EXAMPLE], { cwd: folder.path("."), encoding: "utf8" });
    await folder.json(["adapters", "add", `./${packed.trim()}`]);
    expect((await folder.json(["adapters", "list"])).adapters).toMatchObject([{ name: "droid" }]);
  });
});
