import { spawnSync } from "node:child_process";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { commandAgentSchema } from "#protocol/config/container-agent.ts";
import { repoConfig } from "#protocol/config/workspace.ts";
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
  [{ repos: ["acme/**"] }, "`*` in its path only"],
  [{ repos: ["https://*.example.com/a/b"] }, "`*` in its path only"],
  [{ install: "npm ci" }, "needs `repos`"],
  [{ repos: ["a/b"], install_files: ["../x"] }, "a path in the repository"],
  [{ sparse: ["src/*"] }, "not a pattern"],
])("%j is refused with its cause", (workspace, cause) => {
  const { message } = parse(workspace).error!.issues[0];
  expect(message).toContain(cause);
  expect(message).not.toContain("made-up");
});

test("a table's keys win for its repository, and an entry that names one wins over a wildcard", () => {
  const repos = [{ repo: "acme/web-*", depth: 5 }, { repo: "acme/web-shop", install: "make" }, "acme/*"];
  const { workspace } = parse({ repos, install: "Auto", depth: 9 }).data!;
  const settings = (name: string) => repoConfig(workspace, name);
  expect(settings("ACME/web-blog")).toMatchObject({
    repo: "https://github.com/acme/web-blog.git",
    depth: 5,
    install: "auto",
  });
  expect(settings("acme/web-shop")).toMatchObject({ depth: 9, install: "make" });
  expect(settings("acme/api")).toMatchObject({ depth: 9, install: "auto" });
  expect([settings("acme/*"), settings("other/api")]).toEqual([undefined, undefined]);
});

test("whatever is asked for, a wildcard gives one plain name under its own prefix, or nothing", async () => {
  const piece = fc.constantFrom(
    "a",
    "B",
    "/",
    ".",
    "..",
    "%2e",
    "%2f",
    "\\",
    ";",
    "?",
    "#",
    "@",
    "*",
    " ",
    ".git",
    "acme/",
  );
  let matched = 0;
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 5 }), (pieces) => {
      const url = listedRepo(["https://git.example/acme/*"], `https://git.example/acme/${pieces.join("")}`);
      matched += Number(url !== undefined);
      expect(url ?? "https://git.example/acme/none.git").toMatch(
        /^https:\/\/git\.example\/acme\/(?!\.+\.git$)[\w.-]+\.git$/,
      );
    }),
    { seed: 1, numRuns: 2000 },
  );
  expect(matched).toBeGreaterThan(50);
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
