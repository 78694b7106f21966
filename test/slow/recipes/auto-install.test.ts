/**
 * `install = "auto"` with the real pnpm, yarn, uv, poetry, Cargo and Maven. They and their packages come from the
 * registries that this machine's npm and pip, and the image's Maven, are set to use.
 */
import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Network, systemNetwork } from "#runner/egress/outbound.ts";
import { fakeInternet } from "#test/runner/egress/servers.ts";
import { configOf, type Harness, shell, startHarness } from "#test/runner/harness.ts";
import { install, installed } from "#test/runner/toolchains/auto-install.ts";
import { REGISTRY, REGISTRY_HOST } from "#test/runner/toolchains/registry.ts";

const MINUTES = 600_000;
const JAVA = ["default-jdk-headless", "gradle", "maven"];
const npmRegistry = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim();

let it: Harness;
let central: string;

/** Of the registry's own host and the one that it keeps its files on. */
async function pythonHosts(index: string) {
  const page = await fetch(`${index.replace(/\/$/, "")}/uv/`);
  const [, file = ""] = /href="([^"]+\.whl)/.exec(await page.text()) ?? [];
  return [index, new URL(file, page.url).href];
}

beforeAll(async () => {
  const port = Number(new URL(REGISTRY).port);
  const own = fakeInternet({ [port]: { port } }).network;
  const network: Network = {
    resolve: (name) => (name === "registry.example" ? own : systemNetwork).resolve(name),
    dial: (address, to) => (to === port ? own : systemNetwork).dial(address, to),
  };
  const agents = (urls: string[], env = {}) => {
    const limits = { memory_mb: 2048, pids: 1024, disk_mb: 1024, cpus: 2 };
    const allow_private = [REGISTRY_HOST, ...urls.map((url) => new URL(url).host)];
    const keys = { limits, env, network: { allow_private }, timeout_ms: MINUTES };
    return configOf([
      shell("node", keys),
      shell("classic", { ...keys, build: `${import.meta.dirname}/classic-yarn` }),
      shell("python", { ...keys, apt: ["python3-venv", "golang-go"] }),
      shell("cargo", { ...keys, apt: ["cargo-web"] }),
      shell("java", { ...keys, apt: JAVA }),
    ]);
  };
  it = await startHarness(agents([]), { network });
  const ask = async (agent: string, message: string) =>
    /https:[^\s)]+/.exec((await it.gateway.run(agent, { message })).text!)![0];
  central = await ask("java", "mvn --offline --batch-mode org.example:none:1:none || true");
  const index =
    process.env.PIP_INDEX_URL ??
    (await ask("python", "python3 -m venv v; COLUMNS=999 v/bin/pip install --help | grep -e '--index-url <'"));
  const env = { npm_config_registry: npmRegistry, PIP_INDEX_URL: index, UV_DEFAULT_INDEX: index };
  await it.runner.reload(agents([npmRegistry, central, ...(await pythonHosts(index))], env));
}, 3 * MINUTES);
afterAll(() => it.stop());

const manifest = (packageManager?: string) =>
  JSON.stringify({
    name: "app",
    packageManager,
    scripts: { test: `node -p "require('is-number')(5)"` },
    dependencies: { "is-number": "7.0.0" },
  });

test.for([
  { fetched: "pnpm@9.15.9", named: true, version: /^9\.15\.9/ },
  { fetched: "pnpm@12.31.0", named: true, version: /^12\.31\.0/ },
  { fetched: "pnpm@8.15.9", named: false, version: /^8\./ },
  { fetched: "pnpm@10.18.0", named: false, version: /^10\./ },
])("pnpm's lockfile from $fetched", { timeout: MINUTES }, async ({ fetched, named, version }) => {
  const checked = await installed(it, "node", {
    files: { "package.json": manifest(named ? `${fetched}+sha512.abc` : undefined) },
    lock: `npx --yes ${fetched} install --lockfile-only --store-dir ~/store`,
    check:
      "pnpm --version; pnpm --silent test; pnpm install --offline --frozen-lockfile >&2; find ~/.local/share/pnpm -type f -path '*/files/*'",
  });
  expect(checked).toMatch(version);
  expect(checked).toMatch(/\ntrue$/);
});

test("classic yarn", { timeout: MINUTES }, async () => {
  const checked = await installed(it, "node", {
    files: { "package.json": manifest(), ".yarnrc": `registry "${npmRegistry}"\n` },
    lock: "npx --yes yarn@1 install; rm -r node_modules",
    check: "find ~ -name '*is-number*'; yarn --silent test",
  });
  expect(checked).toBe("true");
});

test.for([
  { agent: "node", linker: "pnp" },
  { agent: "classic", linker: "node-modules" },
])("yarn berry with $linker, in the $agent image", { timeout: MINUTES }, async ({ agent, linker }) => {
  const checked = await installed(it, agent, {
    files: {
      "package.json": `${JSON.stringify(JSON.parse(manifest("yarn@4.9.2")), null, 2)}\n`,
      ".yarnrc.yml": `nodeLinker: ${linker}\nnpmRegistryServer: "${npmRegistry}"\n`,
    },
    lock: `npm install --global --prefix ~ @yarnpkg/cli-dist@4.9.2
      ~/bin/yarn install --mode update-lockfile; rm -rf .yarn`,
    check: "yarn --version; yarn test",
  });
  expect(checked).toBe("4.9.2\ntrue");
});

const python = (backend: string) => ({
  "pyproject.toml": `[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six==1.16.0"]\n${backend}`,
  "app/__init__.py": "import six\n",
});

test.for([
  { tool: "uv", requires: "hatchling", backend: "hatchling.build" },
  { tool: "poetry", requires: "poetry-core", backend: "poetry.core.masonry.api" },
])("$tool", { timeout: MINUTES }, async ({ tool, requires, backend }) => {
  const checked = await installed(it, "python", {
    files: python(`[build-system]\nrequires = ["${requires}"]\nbuild-backend = "${backend}"\n`),
    lock: `python3 -m venv ~/v; ~/v/bin/pip install --quiet ${tool}; ~/v/bin/${tool} lock`,
    check: `${tool} run python -c 'import app; print(app.six.__file__)'`,
  });
  expect(checked).toMatch(/^\/workspace\/\.venv\/.*\/six\.py$/);
});

test("Cargo", { timeout: MINUTES }, async () => {
  const checked = await installed(it, "cargo", {
    files: {
      ".cargo/config.toml": `[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+${REGISTRY}/cargo/"\n`,
      "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\ngreeting = "1"\n',
      "src/lib.rs": '#[test]\nfn greets() { println!("{}", greeting::TEXT); }\n',
    },
    lock: "cargo generate-lockfile",
    check: "cargo test --lib -- --nocapture",
  });
  expect(checked).toMatch(/hello from cargo[^]*1 passed/);
});

test("Maven 3.9, which has another HTTP client than Debian's, uses the proxy too", { timeout: MINUTES }, async () => {
  const message = `curl -fsSL ${central}/org/apache/maven/apache-maven/3.9.9/apache-maven-3.9.9-bin.tar.gz | tar -xz
    apache-maven-3.9.9/bin/mvn --batch-mode help:system`;
  const run = await it.gateway.run("java", { message });
  expect(run.said("text")).toMatch(/Downloaded from central[^]*BUILD SUCCESS/);
});

const pom = (name: string, rest: string) =>
  `<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>${name}</artifactId><version>1</version>${rest}</project>`;
const artifact = (group: string, name: string, version: string) =>
  `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;

test.for([
  { junit: artifact("junit", "junit", "4.13.2"), annotation: "org.junit.Test", plugins: "" },
  {
    junit: artifact("org.junit.jupiter", "junit-jupiter", "5.10.2"),
    annotation: "org.junit.jupiter.api.Test",
    plugins: `<plugin>${artifact("org.apache.maven.plugins", "maven-surefire-plugin", "3.2.5")}</plugin>`,
  },
])("Maven with $annotation, whose tests the install does not run", { timeout: MINUTES }, async (sample) => {
  const { printed, status, changed, checked } = await install(it, "java", {
    files: {
      "pom.xml": pom("all", "<packaging>pom</packaging><modules><module>app</module></modules>"),
      "app/pom.xml": pom(
        "app",
        `<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
        <dependencies><dependency>${sample.junit}</dependency></dependencies><build><plugins>${sample.plugins}</plugins></build>`,
      ),
      "app/src/test/java/AppTest.java": `public class AppTest {
        @${sample.annotation} public void greets() { System.out.println("hello from java"); } }`,
    },
    check: "mvn --batch-mode test",
  });
  expect({ status, changed }, printed).toEqual({ status: 0, changed: "" });
  expect(printed.match(/\$ mvn|hello from java/g)).toEqual(["$ mvn"]);
  expect(checked).toMatch(/hello from java[^]*Tests run: 1, Failures: 0/);
});
