import { spawnSync } from "node:child_process";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { commandAgentSchema } from "#protocol/config/container-agent.ts";
import { isRefName, listedRepo } from "#protocol/repos.ts";

const parse = (workspace: object) => commandAgentSchema.safeParse({ id: "a", kind: "cli", command: "sh", workspace });

test.each([
  "acme/app",
  " Acme/App.git ",
  "github.com/acme/app",
  "https://GitHub.com/acme/app/",
  "https://github.com:443/acme/app.git",
  "git@github.com:acme/app.git",
  "ssh://git@github.com/acme/app",
])("%j in config matches GitHub's clone URL, and nothing near it", (written) => {
  const { repos } = parse({ repos: [written] }).data!.workspace!;
  expect(listedRepo(repos, "https://github.com/acme/app.git")).toBe(repos[0]);
  for (const other of ["acme/app2", "http://github.com/acme/app", "https://github.com.example/acme/app", "", "acme"]) {
    expect(listedRepo(repos, other)).toBeUndefined();
  }
});

test.each([
  [{ repos: ["https://me:made-up@example.com/a.git"] }, "no user, password"],
  [{ repos: ["/srv/app"] }, "clone URL"],
  [{ repos: ["a/b", "https://example.com/a/b"], token_env: "T" }, "one host"],
  [{ push: { prefix: "bot/" } }, "needed for `push`"],
  [{ push: { prefix: "a b/" }, token_env: "T" }, "branch name"],
  [{ sparse: ["src/*"] }, "not a pattern"],
])("%j is refused with its cause", (workspace, cause) => {
  const { message } = parse(workspace).error!.issues[0];
  expect(message).toContain(cause);
  expect(message).not.toContain("made-up");
});

test("a ref's name is judged as git judges it", async () => {
  const names = fc.array(fc.constantFrom("a", "é", "a", "/", ".", ".lock", "@", "{", ":", " ", "*", "^"), {
    maxLength: 4,
  });
  await fc.assert(
    fc.property(names, (pieces) => {
      const name = pieces.join("");
      expect(isRefName(name)).toBe(spawnSync("git", ["check-ref-format", "--allow-onelevel", name]).status === 0);
    }),
    { seed: 1, numRuns: 80 },
  );
});
