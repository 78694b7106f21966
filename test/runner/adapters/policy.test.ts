import * as fc from "fast-check";
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";
import { shippedRecipes } from "#cli/config/recipes.ts";
import { loadRecipe } from "#cli/recipes/recipe.ts";
import { checkModel } from "#protocol/policy/models.ts";
import { gatewayPartOfAgent } from "#protocol/config/agent.ts";
import { bareCommand } from "#runner/adapters/codex/items.ts";
import { saysSessionIsGone } from "#runner/adapters/coding/failure.ts";
import { linesOf } from "#runner/adapters/coding/lines.ts";
import { decide } from "#runner/adapters/coding/permissions.ts";
import { checkPath } from "#runner/egress/brokers/paths.ts";

const agentWith = (keys: object) =>
  parseConfig(stringify({ agents: [{ id: "a", ...keys }] }), "/sallyport.toml").agents[0]!;
const command = (subject: string) => ({ tool: "Bash", kind: "execute", subject }) as const;
const edit = { tool: "Write", kind: "edit", subject: "npm test" } as const;

describe("permissions", () => {
  test.for([
    ["deny", "refuse", "refuse"],
    ["reads", "allow", "refuse"],
    ["ask", "allow", "ask"],
    ["all", "allow", "allow"],
  ] as const)("%s: a read is met with %s, and an edit with %s", ([permissions, ...expected]) => {
    const policy = { permissions, allowed_tools: [] };
    expect([decide(policy, { tool: "Read", kind: "read", subject: "a" }), decide(policy, edit)]).toEqual(expected);
  });

  test.for(["ls", "cat a.txt | head -5", "sed -n '1,20p' src/a.ts", "rg -n 'to do' src"])(
    "%s only reads",
    (subject) => {
      expect(decide({ permissions: "reads", allowed_tools: [] }, command(subject))).toBe("allow");
    },
  );

  test.for([
    "cat a > b",
    "ls; rm a",
    "ls | sh",
    "ls\nrm a",
    "cat $(rm a)",
    "catalog",
    "sed -n 1p -i a",
    "rg --pre sh a",
    "rg '--pre' sh a",
    "ls || rm a",
  ])("%j may do more", (subject) =>
    expect(decide({ permissions: "reads", allowed_tools: [] }, command(subject))).toBe("refuse"),
  );

  test.for([
    ["edit", edit, "allow"],
    ["write", edit, "allow"],
    ["mcp__docs__*", { ...edit, tool: "mcp__docs__search" }, "allow"],
    ["Bash(npm test*)", command("npm test -- a.ts"), "allow"],
    ["execute(make && make check)", command("make && make check"), "allow"],
    ["Bash(npm test*)", command("npm test && rm -rf ."), "refuse"],
    ["Bash(npm test*)", command("npm test `rm a`"), "refuse"],
    ["*(npm test)", edit, "refuse"],
  ] as const)("the rule %s, for %j: %s", ([rule, request, expected]) => {
    expect(decide({ permissions: "deny", allowed_tools: [rule] }, request)).toBe(expected);
  });

  test("Codex's shell wrapper is taken off only where nothing can hide behind it", () => {
    expect(bareCommand("/bin/bash -lc 'ls -l'")).toBe("ls -l");
    for (const whole of ["/bin/bash -lc 'ls'; rm 'a'", "./bash -lc 'ls'"]) expect(bareCommand(whole)).toBe(whole);
  });
});

describe("config", () => {
  test.for([
    ["claude-cli", ["--dangerously-skip-permissions"]],
    ["claude-cli", ["--permission-mode=bypassPermissions"]],
    ["gemini-cli", ["--approval-mode", "yolo"]],
    ["dirac-cli", ["--yolo"]],
    ["cursor-cli", ["--force"]],
    ["acpx", ["--approve-all"]],
  ] as const)("%s takes %j only by opt-in", ([recipe, args]) => {
    expect(() => agentWith({ recipe, args })).toThrow('permissions = "all"');
    expect(agentWith({ recipe, args, permissions: "all" })).toMatchObject({ args });
  });

  test.for([
    [{ recipe: "dirac-cli", permissions: "ask" }, "cannot ask"],
    [{ recipe: "acpx", allowed_tools: ["Edit"] }, "cannot be enforced"],
    [{ recipe: "claude-acp", mode: "bypassPermissions" }, "turns approvals off"],
    [{ recipe: "claude-cli", allowed_models: ["x*"] }, "nobody checked"],
    [{ recipe: "claude-cli", mcp_servers: { sallyport: { command: "x" } } }, "reserved"],
    [{ recipe: "claude-cli", mcp_servers: { docs: {} } }, "either `command` or `url`"],
    [{ kind: "acp" }, "without a preset"],
    [{ kind: "acp", command: "x", state_folders: ["../etc"] }, "under HOME"],
  ] as const)("%j is refused", ([keys, why]) => expect(() => agentWith(keys)).toThrow(why));

  test.for([
    [{ recipe: "codex-cli" }, true],
    [{ recipe: "codex-cli", permissions: "all" }, false],
    [{ recipe: "acpx" }, false],
    [{ kind: "acp", command: "x" }, false],
    [{ kind: "acp", command: "x", mode: "default" }, true],
  ] as const)("%j promises to intercept: %s", ([keys, promised]) => {
    expect(gatewayPartOfAgent(agentWith(keys)).capabilities.includes("approval_interception")).toBe(promised);
  });

  test("claude-deepseek takes DeepSeek's models and no others", () => {
    const agent = gatewayPartOfAgent(agentWith({ recipe: "claude-deepseek" }));
    for (const model of [undefined, "deepseek-v4-flash"]) expect(() => checkModel(agent, model)).not.toThrow();
    expect(() => checkModel(agent, "claude-opus-4")).toThrow("may not use");
  });

  test("no shipped broker reaches a provider's files, keys or stored responses", () => {
    const brokers = shippedRecipes().flatMap((recipe) => Object.values(loadRecipe(recipe).agent.brokers ?? {}));
    expect(brokers.length).toBeGreaterThan(10);
    const paths = ["/files", "/messages/batches", "/organizations/api_keys", "/responses/resp_1", "/keys"];
    for (const broker of brokers) {
      for (const target of ["", "/v1", "/v1beta"].flatMap((prefix) => paths.map((path) => prefix + path))) {
        for (const method of ["GET", "POST"])
          expect(() => checkPath(broker.paths, method, target)).toThrow("not among");
      }
    }
  });
});

test.for([
  ["no rollout found for thread id 1", true],
  ['Internal error {"details":"Session not found: ses_1"}', true],
  ["Chat 0a-1 does not exist", true],
  ["Session with id 1-2 not found", true],
  ["Chat with id 1-2 not found", true],
  ['Internal error {"details":"No such session"}', true],
  ['Invalid session identifier "1-2".', true],
  ["Invalid params: Unknown sessionId: 1-2", true],
  ["Unknown session ab-12", true],
  ["Authentication failed: invalid session token", false],
  ["unknown session_key", false],
  ["Model provider `broker` not found", false],
  ["Could not load the session: config file not found", false],
  ["session store not found", false],
] as const)("%j means that a session is gone: %s", ([words, gone]) => expect(saysSessionIsGone(words)).toBe(gone));

describe("lines", () => {
  const read = (chunks: string[], limit?: number) => Array.fromAsync(linesOf(ReadableStream.from(chunks), limit));

  test("do not depend on how the output was cut up", async () => {
    const chunks = fc.array(fc.string({ unit: fc.constantFrom("a", "\n", "\r", "\u2028") }));
    const property = fc.asyncProperty(chunks, async (pieces) => {
      expect(await read([...pieces, "end"])).toEqual(`${pieces.join("")}end`.split("\n"));
    });
    await fc.assert(property, { seed: 1 });
  });

  test("have a limit", () => expect(read(["abc", "def"], 5)).rejects.toMatchObject({ code: "too_large" }));
});
