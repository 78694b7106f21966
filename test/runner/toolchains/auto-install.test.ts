/** `install = "auto"` with the real npm, pip and Go. test/slow/recipes has the other package managers. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { DEFAULT_INSTALL_FILES } from "#runner/workspace/auto-install.ts";
import { fakeInternet } from "../egress/servers.ts";
import { configOf, type Harness, shell, startHarness } from "../harness.ts";
import { install, installed } from "./auto-install.ts";
import { REGISTRY, REGISTRY_ENV, REGISTRY_HOST } from "./registry.ts";

const MANIFEST = JSON.stringify({ name: "app", dependencies: { greeting: "1.0.0" } });

let it: Harness;

beforeAll(async () => {
  const keys = {
    network: { allow: [REGISTRY_HOST] },
    limits: { memory_mb: 2048, pids: 1024, disk_mb: 1024 },
    env: REGISTRY_ENV,
  };
  const port = Number(new URL(REGISTRY).port);
  const agents = [shell("bare", keys), shell("full", { ...keys, apt: ["python3-venv", "golang-go"] })];
  it = await startHarness(configOf(agents), { network: fakeInternet({ [port]: { port } }).network });
}, 900_000);
afterAll(() => it.stop());

test("npm, pip and Go in one repository are all installed, work with no network, and leave no downloads", async () => {
  const { printed, status, changed, checked } = await install(it, "full", {
    files: {
      "my web/package.json": MANIFEST,
      "requirements.txt": "",
      "requirements-dev.txt": "greeting==1.0.0\n",
      "services/api/go.mod": "module app\n\ngo 1.19\n\nrequire example.com/greeting v1.0.0\n",
      "services/api/app_test.go": `package app\nimport ("testing"; "example.com/greeting")
        func TestGreeting(t *testing.T) { println(greeting.Text) }`,
    },
    lock: "(cd my*; npm install --package-lock-only --no-audit); cd services/api; go mod tidy",
    check: `find ~ -name _cacache -o -name '*.zip' -o -name '.install.*' -o -path '*/.cache/pip' -o -type d ! -writable
      (cd my*; node -p 'require("greeting")')
      .venv/bin/python -c 'import greeting; print(greeting.text)'
      cd services/api; go test | head -n 2`,
  });
  expect({ status, changed }, printed).toEqual({ status: 0, changed: "" });
  expect(printed.split("\n").filter((line) => line.includes("$ "))).toEqual([
    "$ python3 -m venv .venv",
    "$ .venv/bin/pip install -r requirements-dev.txt",
    "$ .venv/bin/pip install -r requirements.txt",
    "my web/ $ npm ci --no-audit --no-fund",
    "services/api/ $ go mod download -modcacherw",
  ]);
  expect(checked).toBe("hello from npm\nhello from python\nhello from go\nPASS");
});

test("with no lockfile of its own, a repository is told so, and its samples are left alone", async () => {
  const files = { "package.json": MANIFEST, "test/fixtures/go.mod": "", "docs/requirements.txt": "" };
  const { printed, status, checked } = await install(it, "bare", {
    files,
    lock: "ln -s docs manual",
    check: "ls -d *modules .venv 2>&1 | grep -c such",
  });
  expect([status, checked]).toEqual([0, "2"]);
  expect(printed).toMatch(/^Nothing to install: no lockfile/);
});

test("a lockfile that is out of date fails the install, and is not rewritten", async () => {
  const files = { "package.json": MANIFEST, "package-lock.json": '{"lockfileVersion":3,"packages":{"":{}}}' };
  const { printed, status, changed } = await install(it, "bare", { files, check: "" });
  expect([status, changed]).toEqual([1, ""]);
  expect(printed).toMatch(/Missing: greeting@1.0.0 from lock file[^]*This failed with status 1: npm ci/);
});

test.for([
  [["api/go.mod"], 'api/go.mod needs go, which the image lacks. Add it to the agent: apt = ["golang-go"]'],
  [["Cargo.lock", "Cargo.toml"], 'apt = ["cargo-web"]'],
  [["pom.xml"], 'apt = ["maven", "default-jdk-headless"]'],
  [["requirements.txt"], 'apt = ["python3", "python3-venv"]'],
  [["uv.lock"], 'apt = ["python3", "python3-venv"]'],
] as const)("%s in an image without its program names the packages to add", async ([names, advice]) => {
  const files = Object.fromEntries(names.map((name) => [name, ""]));
  const { printed, status } = await install(it, "bare", { files, check: "" });
  expect([status, printed]).toEqual([1, expect.stringContaining(advice)]);
});

test("the default install files are pathspecs that find manifests and settings at any depth, and no source", async () => {
  const wanted = [".mvn/maven.config", ".npmrc", "a/b/go.sum", "package.json", "web/requirements-dev.txt"];
  const files = Object.fromEntries([...wanted, "src/main.go", "notes.txt"].map((name) => [name, ""]));
  const pathspecs = DEFAULT_INSTALL_FILES.map((glob) => `':(glob)${glob}'`).join(" ");
  expect(await installed(it, "full", { files, check: `git ls-files ${pathspecs}` })).toBe(wanted.join("\n"));
});
