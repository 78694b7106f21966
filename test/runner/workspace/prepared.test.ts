/** Prepared and kept workspaces: what is reused, and what must never be. */
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { type GitServer, startGitServer, type TestRepo } from "#test/support/git-server.ts";
import { startService } from "#test/support/http-service.ts";
import { BASE_IMAGE, containersOf, docker, removeVolumesOf, volumesOf } from "#test/support/runner.ts";
import { type Stack, startStack } from "#test/support/stack.ts";
import { shellAgent, turn } from "./support.ts";

const SECRETS = { OPEN: "made-up-exposed-value", HIDDEN: "made-up-hidden-value" };

let stack: Stack;
let git: GitServer;
/** Stands for a package registry. Each install asks it for /NAME/VERSION once. */
let registry: Awaited<ReturnType<typeof startService>>;
let named: TestRepo;

const installsOf = (name: string) => registry.requests.flatMap(({ url }) => url.split(`/${name}/`)[1] ?? []);

const filesOf = (name: string, more = "") => ({
  ".gitignore": "deps/\n",
  "deps.lock": "1\n",
  "install.sh": `set -e; mkdir -p deps; curl -fsS ${registry.url}/${name}/$(cat deps.lock) | tee deps/version > ~/version; ${more}`,
});

function workspaceOf(repos: string, more = "") {
  return `[agents.workspace]
    token_env = "GIT_TOKEN"
    repos = [${repos}]
    install = "sh install.sh"
    install_files = ["deps.lock"]
    install_network = { allow = ["${new URL(registry.url).host}"] }
    ${more}`;
}

beforeAll(async () => {
  [git, registry] = await Promise.all([startGitServer(), startService()]);
  registry.handle = ({ url, headers, response }) =>
    response.end(`${url.split("/")[2]}${headers.authorization ?? ""}\n`);
  named = git.createRepo("own/named", filesOf("named"));
  named.commit({ "deps.lock": "dev\n" }, "develop");
  const wild = workspaceOf(`"${git.url}/acme/*"`);
  const secrets = `secrets.OPEN = { from_env = "OPEN", expose = true }
    secrets.HIDDEN = { from_env = "HIDDEN", hosts = ["${new URL(registry.url).host}"] }
    brokers.MODEL = { url = "${registry.url}", from_env = "HIDDEN" }\n`;
  const table = `{ repo = "${named.url}", ref = "develop", setup = "echo own > /tmp/setup", refresh_ms = 1000 }`;
  stack = await startStack({
    runnerEnv: { GIT_TOKEN: git.token, ...SECRETS },
    config: [
      shellAgent("coder", wild),
      shellAgent("twin", wild),
      shellAgent("wider", workspaceOf(`"${git.url}/acme/*", "${git.url}/private/*"`)),
      shellAgent("trusted", secrets + wild),
      shellAgent("live", `lifetime = "session"\n${wild}`),
      shellAgent("ahead", workspaceOf(table, 'setup = "echo shared > /tmp/setup"')).replace("warm = 0", "warm = 1"),
    ].join(""),
  });
});
afterAll(async () => {
  await Promise.all([stack.stop(), git.stop()]);
  registry.stop();
});

function on(
  repo: TestRepo,
  { agent = "coder", ref = undefined as string | undefined, session = crypto.randomUUID() } = {},
) {
  return (script: string) => turn(stack, agent, script, { session, workspace: { repo: repo.url, ref } });
}

/** What the gateway has been told of an agent's use of a repository. */
async function reported(agent: string, { url }: TestRepo) {
  const { runners } = await stack.client.request("GET", "/api/workspaces");
  return runners.flatMap(({ report }) => report.repos).find((each) => each.agent === agent && each.repo === url);
}

/** What the runner's volumes hold that has this text in it. */
function volumesWith(text: string) {
  const mounts = volumesOf(stack.runner.id).map((name) => `--volume=${name}:/v/${name}:ro`);
  const search = ["sh", "-c", 'grep -rlaF -- "$0" /v || true', text];
  return docker("run", "--rm", "--network=none", "--pids-limit=64", ...mounts, BASE_IMAGE, ...search);
}

test("a repository is prepared before anyone asks, by its own table's keys, and follows its branch", async () => {
  await expect.poll(async () => (await stack.client.listRunners())[0].warm).toBe(1);
  expect(installsOf("named")).toEqual(["dev"]);
  const look = "git branch --show-current; cat deps/version /tmp/setup";
  expect((await turn(stack, "ahead", look)).text).toBe("develop\ndev\nown");

  const commit = named.commit({ "deps.lock": "dev2\n" }, "develop", "develop");
  await expect
    .poll(async () => (await stack.runner.workspaces.list({ agent: "ahead", kind: "prepared" })).workspaces)
    .toContainEqual(expect.objectContaining({ commit }));
  expect((await turn(stack, "ahead", look)).text).toBe("develop\ndev2\nown");
  expect(installsOf("named")).toEqual(["dev", "dev2"]);
  await expect.poll(() => reported("ahead", named)).toMatchObject({ prepared: { branch: "develop", commit } });
  // The other tests have no use for its refreshes.
  const { config } = stack.gateway;
  await stack.runner.reload({ ...config, agents: config.agents.filter(({ id }) => id !== "ahead") });
});

test("install runs once for each content of its files, and a new session has the newest commit", async () => {
  const repo = git.createRepo("acme/once", filesOf("once"));
  const look = "cat deps/version ~/version; git log -1 --format=%s";
  const together = await Promise.all(["coder", "coder", "twin"].map((agent) => on(repo, { agent })(look)));
  expect(together.map(({ text }) => text)).toEqual(Array(3).fill("1\n1\nChange .gitignore"));
  expect(installsOf("once")).toEqual(["1"]);

  repo.commit({ "code.txt": "new\n" });
  expect((await on(repo)(look)).text).toBe("1\n1\nChange code.txt");
  repo.commit({ "deps.lock": "2\n" });
  expect((await on(repo, { ref: "main" })(look)).text).toBe("2\n2\nChange deps.lock");
  expect((await on(repo)(look)).text).toBe("2\n2\nChange deps.lock");
  repo.commit({ "deps.lock": "1\n" });
  expect((await on(repo)(look)).text).toBe("1\n1\nChange deps.lock");
  expect(installsOf("once")).toEqual(["1", "2"]);
  expect((await stack.runner.workspaces.list({ repo: repo.url, kind: "clone" })).workspaces).toHaveLength(1);
});

test("the install's network is closed to the agent", async () => {
  const repo = git.createRepo("acme/closed", filesOf("closed"));
  const ask = `curl -s -o /dev/null -w '%{http_code}' --noproxy '' -x "$HTTP_PROXY" ${registry.url}/closed/agent`;
  expect((await on(repo)(ask)).text).toBe("403");
  expect(installsOf("closed")).toEqual(["1"]);
});

test("a broken install is reported with its output and what it was refused, and is not cached", async () => {
  const broken = "echo Resolving packages; curl -fsS http://mirror.example/x";
  const repo = git.createRepo("acme/broken", filesOf("broken", broken));
  for (let count = 0; count < 2; count++) {
    expect((await on(repo)("ls")).error).toMatchObject({
      code: "workspace_error",
      message: expect.stringMatching(/install failed: Resolving packages\n.*403/),
      hint: expect.stringMatching(/mirror.example:80.*install_network/),
    });
  }
  expect(installsOf("broken")).toEqual(["1", "1"]);
  expect((await stack.runner.workspaces.list({ repo: repo.url })).workspaces).toMatchObject([{ kind: "clone" }]);

  repo.commit(filesOf("broken"), "repair");
  expect(await on(repo, { ref: "repair" })("cat deps/version")).toMatchObject({ text: "1", notices: [] });
  repo.commit(filesOf("broken"));
  expect((await on(repo)("cat deps/version")).text).toBe("1");
  await expect.poll(() => reported("coder", repo)).toMatchObject({ state: "ready" });

  repo.commit({ ...filesOf("broken", broken), "deps.lock": "2\n" });
  await on(repo)("ls");
  await expect
    .poll(() => reported("coder", repo))
    .toMatchObject({ state: "failed", error: expect.stringMatching(/install failed[^]*install_network/) });
});

describe("a cache never carries one run into another", () => {
  const look =
    "cat deps/version ~/version; ls deps; git branch --format='%(refname:short)'; git config my.mark || true";

  test("not what an agent writes, a pull request installs, or an edited lockfile installs", async () => {
    const repo = git.createRepo("acme/apart", filesOf("apart"));
    const ref = repo.commit({ ...filesOf("apart", "touch deps/from-pr"), "deps.lock": "pr\n" }, "feature");
    expect((await on(repo, { ref })("cat deps/version; ls deps")).text).toBe("pr\nfrom-pr\nversion");

    const say = on(repo);
    await say(
      "echo mine | tee deps/version ~/version deps/mine; git branch mine; git config my.mark 1; echo edited > deps.lock",
    );
    expect((await say("cat deps/version; ls deps")).text).toBe("edited\nmine\nversion");
    await say("true");
    await stack.runner.workspaces.prepare({ agent: "coder", repo: repo.url });
    expect((await on(repo)(look)).text).toBe("1\n1\nversion\nmain");
    expect(installsOf("apart")).toEqual(["1", "pr", "edited"]);
  });

  test("nor a repository that only another agent may fetch", async () => {
    git.createRepo("private/lib", { "secret.txt": "private\n" });
    const fetchLib = 'git clone -q "$(git remote get-url origin | sed s,acme/lender,private/lib,)" deps/lib || true';
    const repo = git.createRepo("acme/lender", filesOf("lender", fetchLib));
    expect((await on(repo, { agent: "wider" })("cat deps/lib/secret.txt")).text).toBe("private");
    expect((await on(repo)("ls deps")).text).toBe("version");
  });

  test("nor a secret: an install never has a value, and a session's disk that holds one is not kept", async () => {
    const spill = `env > deps/env; curl -fsS -H "Authorization: $HIDDEN" ${registry.url}/keyed/x > deps/echo`;
    const repo = git.createRepo("acme/secret", filesOf("secret", spill));
    const say = on(repo, { agent: "trusted" });
    expect((await say("grep -cE '^(OPEN|MODEL)=' deps/env || true; echo $OPEN > ~/token; echo kept > work")).text).toBe(
      "0",
    );
    expect(registry.requests.find(({ url }) => url === "/keyed/x")?.headers.authorization).toBe(SECRETS.HIDDEN);
    await expect
      .poll(async () => (await stack.runner.workspaces.list({ agent: "trusted", kind: "session" })).workspaces)
      .toEqual([]);
    await stack.runner.workspaces.clear({ agent: "nobody" });
    for (const value of [...Object.values(SECRETS), git.token, btoa(`x-access-token:${git.token}`)]) {
      expect(volumesWith(value)).toBe("");
    }
    expect(volumesWith("{{secret:HIDDEN}}")).toContain("deps/env");
    expect((await say("cat work; ls ~/token || true")).text).toBe("kept");

    // Nor does another agent get what was installed with this one's secrets.
    await on(repo)("true");
    expect(installsOf("secret")).toEqual(["1", "1"]);
  });
});

test("a follow-up has the session's own files in a new container, and another runner serves if this one is gone", async () => {
  const repo = git.createRepo("acme/follow", filesOf("follow"));
  const say = on(repo);
  const other = await stack.addRunner({
    config: { ...stack.gateway.config, agents: stack.gateway.config.agents.slice(0, 1) },
  });
  const first = await say(
    "echo built > deps/built; echo home > ~/mine; touch /tmp/old; echo work > work; git add work",
  );
  const fetches = git.requests.length;
  for (let count = 0; count < 3; count++) {
    expect((await say("cat deps/built ~/mine; ls /tmp; git status --short")).text).toBe("built\nhome\nA  work");
  }
  expect(git.requests.slice(fetches)).toEqual([]);

  const { receipt } = await stack.client.getReceipt(first.id);
  const { config } = stack.gateway;
  const [holder, heir] = receipt.runner === other.id ? [other, stack.runner] : [stack.runner, other];
  await holder.reload({ ...config, agents: [] });
  await expect
    .poll(async () => (await stack.client.listRunners()).find(({ id }) => id === holder.id)?.agents)
    .toEqual([]);
  expect((await say("cat work deps/version; ls deps; echo moved >> work")).text).toBe("work\n1\nversion");

  // The disk that stayed behind is of an earlier turn now.
  await holder.reload({ ...config, agents: config.agents.slice(0, 1) });
  await heir.reload({ ...config, agents: [] });
  await expect
    .poll(async () => (await stack.client.listRunners()).find(({ id }) => id === heir.id)?.agents)
    .toEqual([]);
  expect((await say("cat work; ls deps")).text).toBe("work\nmoved\nversion");
  await other.stop();
  await stack.runner.reload({ ...config, agents: config.agents.filter(({ id }) => id !== "ahead") });
});

test("a live session keeps its processes, and its disk outlasts its container", async () => {
  const say = on(git.createRepo("acme/live", filesOf("live")), { agent: "live" });
  const id = (
    await say("sleep 600 & echo $! > deps/pid; grep -o 'containers/[0-9a-f]*' /proc/self/mountinfo | head -1")
  ).text;
  expect(await say("kill -0 $(cat deps/pid); ls")).toMatchObject({ status: "succeeded", artifacts: [] });
  docker("kill", id.split("/")[1]);
  await expect.poll(() => containersOf(stack.runner.id)).not.toContain(id.split("/")[1].slice(0, 12));
  expect(await say("ls deps")).toMatchObject({ text: "pid\nversion", artifacts: [] });
});

test("volumes that someone has pruned are made again", async () => {
  const repo = git.createRepo("acme/pruned", filesOf("pruned"));
  await stack.runner.workspaces.clear();
  await turn(stack, "coder", "true", { workspace: { repo: repo.url } });
  await expect.poll(() => containersOf(stack.runner.id)).toEqual([]);
  await expect.poll(() => volumesOf(stack.runner.id)).toHaveLength(3);
  removeVolumesOf(stack.runner.id);
  expect((await on(repo)("cat deps/version")).text).toBe("1");
});

test("so is the agent's image", async () => {
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  const repo = git.createRepo("acme/imaged", filesOf("imaged"));
  folder.write("mark", crypto.randomUUID());
  folder.write("sallyport.toml", shellAgent("coder", `copy = ["mark"]\n${workspaceOf(`"${repo.url}"`)}`));
  await folder.serve(["up"], { env: { GIT_TOKEN: git.token } });
  const { id } = await folder.json(["run", "coder", "true"]);
  const { receipt } = await folder.json(["runs", "receipt", id]);
  await expect.poll(() => containersOf(receipt.runner)).toEqual([]);
  docker("rmi", receipt.sandbox.image_id);
  expect((await folder.run(["run", "coder", "true"])).code).toBe(1);
  expect((await folder.json(["run", "coder", "cat deps/version"])).text).toBe("1");
});

test("cache_mb bounds the disk, the least recently used going first, and no session loses work", async () => {
  const { config } = stack.gateway;
  await stack.runner.workspaces.clear();
  await stack.runner.reload({
    ...config,
    runner: { ...config.runner, cache_mb: 75 },
    agents: config.agents.slice(0, 1),
  });
  const repo = git.createRepo("acme/heavy", filesOf("heavy", "head -c 20M /dev/urandom > deps/big"));
  const sessions = [on(repo), on(repo), on(repo)];
  for (const [index, say] of sessions.entries()) await say(`echo ${index} > work; touch deps/own`);
  const listed = async () => (await stack.runner.workspaces.list()).workspaces.map(({ kind }) => kind).sort();
  await expect.poll(listed).toEqual(["clone", "prepared", "session", "session"]);
  await expect.poll(() => volumesOf(stack.runner.id)).toHaveLength(7);
  expect((await sessions[2]("cat work; ls deps")).text).toBe("2\nbig\nown\nversion");
  expect((await sessions[0]("cat work; ls deps")).text).toBe("0\nbig\nversion");

  await stack.runner.reload({
    ...config,
    runner: { ...config.runner, cache_mb: 0 },
    agents: config.agents.slice(0, 1),
  });
  expect((await sessions[1]("cat work deps/version")).text).toBe("1\n1");
  await expect.poll(() => volumesOf(stack.runner.id)).toEqual([]);
});

test("a runner that is killed during an install leaves nothing half made, and one that is stopped keeps its cache", async () => {
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  const repo = git.createRepo("acme/killed", filesOf("killed", `curl -fsS ${registry.url}/wait/x; touch deps/whole`));
  const { handle } = registry;
  registry.handle = (request) => request.url === "/wait/x" || handle(request);
  folder.write("sallyport.toml", shellAgent("coder", workspaceOf(`"${repo.url}"`)));
  const up = () => folder.serve(["up"], { env: { GIT_TOKEN: git.token } });
  const say = async (script: string) => (await folder.json(["run", "coder", script, "--session", "s"])).text;

  const first = await up();
  await expect.poll(() => installsOf("wait")).toHaveLength(1);
  const id = readFileSync(folder.path(".sallyport/runner-id"), "utf8").trim();
  const halfMade = volumesOf(id);
  first.child.kill("SIGKILL");
  await first.ended;
  registry.handle = handle;

  const second = await up();
  expect(await say("ls deps; touch deps/own")).toBe("version\nwhole");
  // Of what was there, only the clone stays.
  expect(halfMade.filter((name) => volumesOf(id).includes(name))).toHaveLength(1);
  await second.stop();

  await up();
  expect(await say("ls deps")).toBe("own\nversion\nwhole");
  expect(installsOf("killed")).toEqual(["1", "1"]);
});

test("`sallyport workspaces` prepares, lists and clears, with a runner and without one", async () => {
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  const good = git.createRepo("acme/listed", filesOf("listed"));
  const bad = git.createRepo("acme/failing", filesOf("failing", "echo No such package; false"));
  folder.write("sallyport.toml", shellAgent("coder", workspaceOf(`"${good.url}", "${bad.url}"`)));
  folder.write(".env", `GIT_TOKEN=${git.token}`);
  const kinds = async (...args: string[]) =>
    (await folder.json(["workspaces", "list", ...args])).workspaces.map(({ kind }) => kind).sort();

  const prepared = await folder.run(["workspaces", "prepare"]);
  expect(prepared.stdout).toContain(`coder: ${good.url} is ready at ${good.git("rev-parse", "--short=12", "main")}.`);
  expect(prepared).toMatchObject({ code: 1, stdout: expect.stringContaining("No such package") });
  expect((await folder.run(["workspaces", "prepare", "--repo", "acme/other"])).code).toBe(2);
  expect(await kinds("--repo", good.url)).toEqual(["clone", "prepared"]);

  const up = await folder.serve(["up"]);
  expect((await folder.json(["run", "coder", "cat deps/version", "--session", "s"])).text).toBe("1");
  expect(installsOf("listed")).toEqual(["1"]);
  expect((await folder.run(["workspaces", "clear", "--kind", "session"])).stdout).toMatch(/^Removed 1 /);
  expect(await kinds("--repo", good.url)).toEqual(["clone", "prepared"]);
  await up.stop();

  // Only a dry run, since other tests share this engine.
  const unused = async () =>
    (await folder.json(["prune", "--dry-run"])).removed.flatMap(({ kind, name, why }) =>
      kind === "workspace" ? [`${name}: ${why}`] : [],
    );
  expect(await unused()).toEqual([]);
  folder.write("sallyport.toml", shellAgent("coder", workspaceOf(`"${good.url}"`, "submodules = false")));
  expect((await unused()).sort()).toEqual([
    `${bad.url} (clone): no agent lists it`,
    `${good.url} (prepared): its image or settings have changed`,
  ]);
  await folder.run(["workspaces", "clear"]);
  expect(volumesOf(readFileSync(folder.path(".sallyport/runner-id"), "utf8").trim())).toEqual([]);
});

test("`sallyport workspaces list` says what the copies of layers take, once there are any", async () => {
  const folder = makeFolder();
  onTestFinished(() => folder.remove());
  folder.write("sallyport.toml", shellAgent("keeper", "workspace = {}"));
  await folder.serve(["up"]);
  const said = async () => (await folder.run(["workspaces", "list"])).stderr;
  expect(await said()).not.toContain("layers");
  await folder.json(["run", "keeper", "head -c 1500K /dev/urandom >file", "--session", "s"]);
  expect(await said()).toContain("Copies of sessions' layers take another 2 MB");
});
