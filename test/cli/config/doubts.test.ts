import { expect, test } from "vitest";
import { doubtsAbout } from "#cli/config/doubts.ts";
import { configSchema } from "#protocol/config/config.ts";

const doubts = (workspace: object) =>
  doubtsAbout(configSchema.parse({ agents: [{ id: "a", kind: "cli", command: "sh", workspace }] }));

test.each([
  ["npm ci --ignore-scripts", "npm ci"],
  ["cd web && CI=1 pnpm install", "pnpm install"],
  ["yarn --frozen-lockfile", "yarn"],
  ["./start-db\n.venv/bin/pip install -r requirements.txt", "pip install"],
  ["python3 -m pip install .", "python3 -m pip install"],
  ["uv sync; go mod download", "uv sync"],
])("the setup %j looks like an install", (setup, command) => {
  expect(doubts({ repos: ["a/b", { repo: "a/c", setup }], setup })).toEqual([
    expect.stringContaining(`agents[0].workspace.setup runs \`${command}\` before every turn`),
    expect.stringContaining("agents[0].workspace.repos[1].setup runs"),
  ]);
});

test.each(["npm run build", "yarn build", "echo npm ci", "npm init -y", "./install-fixtures"])(
  "%j does not",
  (setup) => {
    expect(doubts({ repos: ["a/b"], setup })).toEqual([]);
  },
);

test("with no repository an install belongs in setup, and wildcards alone leave no default", () => {
  expect(doubts({ setup: "npm ci" })).toEqual([]);
  expect(doubts({ repos: ["a/*"] })).toEqual([expect.stringContaining("only wildcards")]);
});
