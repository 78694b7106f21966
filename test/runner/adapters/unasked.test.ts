/** What keeps a program from acting unasked, where it would if left alone. */
import { parse, stringify } from "smol-toml";
import { expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { adapterFor } from "#runner/adapters/registry.ts";

const agentWith = (keys: object) =>
  parseConfig(stringify({ agents: [{ id: "a", ...keys }] }), "/sallyport.toml").agents[0]!;

async function launchFile(keys: object, name: string) {
  const agent = agentWith(keys);
  const adapter = await adapterFor(agent, "/nonexistent");
  const { files } = adapter.launch(agent, { model: agent.model, env: { MODEL_BASE_URL: "http://127.0.0.1:1" } });
  return files!.find(({ path }) => path.endsWith(name))!.content;
}

test.for([
  [{ permissions: "deny" }, ["Write", "Edit", "FetchURL", "WebSearch"]],
  [{ permissions: "ask" }, ["Write", "Edit", "FetchURL", "WebSearch"]],
  [{ allowed_tools: ["edit"] }, ["FetchURL", "WebSearch"]],
  [{ permissions: "all" }, []],
] as const)("with %j, Kimi goes without %j", async ([keys, disabled]) => {
  const config = parse(await launchFile({ recipe: "kimi-cli", ...keys }, "config.toml"));
  expect(config.tools).toEqual({ disabled });
});

test.for([false, true])("Gemini takes a workspace's .env only if trusted: %s", async (trust_workspace) => {
  const settings = JSON.parse(await launchFile({ recipe: "gemini-cli", trust_workspace }, "settings.json"));
  expect(settings.advanced.ignoreLocalEnv).toBe(!trust_workspace);
});

test.for([
  { recipe: "claude-cli", args: ["--permission-mode", "auto"] },
  { recipe: "claude-cli", args: ["--permission-mode=acceptEdits"] },
  { recipe: "gemini-cli", args: ["--approval-mode", "auto_edit"] },
  { recipe: "claude-acp", mode: "acceptEdits" },
])("%j needs the opt-in", (keys) => {
  expect(() => agentWith(keys)).toThrow("turns approvals off");
  expect(agentWith({ ...keys, permissions: "all" })).toMatchObject({ permissions: "all" });
});

test("a mode that asks needs no opt-in", () => {
  const args = ["--permission-mode", "default"];
  expect(agentWith({ recipe: "claude-cli", args })).toMatchObject({ args });
});
