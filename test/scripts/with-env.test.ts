import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";

const ROOT = join(import.meta.dirname, "../..");

const BUILD = `
const fs = process.getBuiltinModule("fs");
fs.appendFileSync("builds", "x");
fs.mkdirSync("dist/cli", { recursive: true });
fs.writeFileSync("dist/cli/main.js", "console.log(JSON.stringify([process.cwd(), ...process.argv.slice(2)]))");
fs.writeFileSync("dist/.built", "");
console.log("chatter");`;

/** The real scripts in a tiny checkout with a space in its path, and a home of its own. */
function checkout() {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "with-env-")));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const root = join(home, "my checkout");
  for (const path of ["scripts/with-env", "scripts/sallyport", "scripts/setup", "containers/base"]) {
    cpSync(join(ROOT, path), join(root, path), { recursive: true });
  }
  const write = (path: string, content: string | object, mode?: number) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), typeof content === "string" ? content : JSON.stringify(content), { mode });
  };
  write("package-lock.json", { packages: { "": {}, "node_modules/other-os": { version: "1.0.0", optional: true } } });
  write("node_modules/.package-lock.json", { packages: {} });
  const { PATH, DOCKER_HOST } = process.env;
  expect(DOCKER_HOST, "run this through scripts/with-env").toBeDefined();
  const run = (command: string, args: string[], env: NodeJS.ProcessEnv = {}) =>
    new Promise<{ status: unknown; stdout: string; stderr: string }>((resolve) => {
      const options = { cwd: home, env: { PATH, DOCKER_HOST, HOME: home, npm_config_offline: "true", ...env } };
      execFile(command, args, options, (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }))
        .stdin!.on("error", () => {})
        .end("input");
    });
  const withEnv = (args: string[], env?: NodeJS.ProcessEnv) => run(join(root, "scripts/with-env"), args, env);
  return { home, root, write, run, withEnv, builds: () => readFileSync(join(root, "builds"), "utf8").length };
}

test("with all in place it says nothing, and the command has its own input, folder and status", async () => {
  const { home, withEnv } = checkout();
  const result = await withEnv(["sh", "-c", 'cat; echo " $1"; pwd; exit 7', "sh", "a  b"]);
  expect(result).toEqual({ status: 7, stdout: `input a  b\n${home}\n`, stderr: "" });
});

test("a Node that is too old gives way to the cached one", async () => {
  const { home, root, write, run, withEnv } = checkout();
  write("old/node", "#!/bin/sh\necho v22.18.0", 0o755);
  const bin = join(home, `.cache/sallyport/node-24-${(await run("uname", ["-m"])).stdout.trim()}/bin`);
  mkdirSync(bin, { recursive: true });
  symlinkSync(process.execPath, join(bin, "node"));
  const { stdout } = await withEnv(["sh", "-c", "command -v node"], { PATH: `${root}/old:${process.env.PATH}` });
  expect(stdout).toBe(`${bin}/node\n`);
});

describe("the engine", () => {
  test("a dead DOCKER_HOST is an error, in a nested call too", async () => {
    const { home, root, withEnv } = checkout();
    const dead = `DOCKER_HOST=unix://${home}/dead.sock`;
    const result = await withEnv(["env", dead, join(root, "scripts/with-env"), "echo", "ran"]);
    expect(result).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(`answers at ${dead}`) });
  });

  test("is that of DOCKER_HOST, else of DOCKER_CONTEXT, else of the current context", async () => {
    const { home, run, withEnv } = checkout();
    const live = process.env.DOCKER_HOST;
    const unset = { DOCKER_HOST: undefined };
    await run("docker", ["context", "create", "live", "--docker", `host=${live}`]);
    await run("docker", ["context", "create", "dead", "--docker", `host=unix://${home}/dead.sock`]);
    expect(await run("docker", ["context", "use", "dead"], unset)).toMatchObject({ status: 0 });
    const host = (env: NodeJS.ProcessEnv) => withEnv(["printenv", "DOCKER_HOST"], env);
    expect((await host({ DOCKER_CONTEXT: "dead" })).stdout).toBe(`${live}\n`);
    expect((await host({ ...unset, DOCKER_CONTEXT: "live" })).stdout).toBe(`${live}\n`);
    expect(await host(unset)).toMatchObject({ status: 1, stderr: expect.stringContaining('context "dead"') });
  });
});

test("packages are installed when the lock file differs from what is there, and only then", async () => {
  const { write, withEnv } = checkout();
  for (const version of ["1.0.0", "2.0.0"]) {
    write("library/package.json", { name: "library", version });
    write("package.json", { dependencies: { library: "file:library" } });
    const packages = {
      "": { dependencies: { library: "file:library" } },
      library: { version },
      "node_modules/library": { resolved: "library", link: true },
    };
    write("package-lock.json", { lockfileVersion: 3, packages });
    expect(await withEnv(["true"])).toMatchObject({ status: 0, stdout: "", stderr: expect.stringContaining("npm ci") });
  }
  expect(await withEnv(["true"])).toEqual({ status: 0, stdout: "", stderr: "" });
});

describe("the build", () => {
  test("runs once for several callers, and again after a source is added or removed", async () => {
    const { root, write, withEnv, builds } = checkout();
    write("scripts/build.ts", BUILD);
    const results = await Promise.all([1, 2, 3].map(() => withEnv(["cat"])));
    expect(results.map(({ stdout }) => stdout)).toEqual(["input", "input", "input"]);
    expect(builds()).toBe(1);
    write("cli/new.ts", "");
    await withEnv(["true"]);
    expect(builds()).toBe(2);
    rmSync(join(root, "cli/new.ts"));
    await withEnv(["true"]);
    expect(builds()).toBe(3);
  });

  test("shows its output when it fails, and the command does not run", async () => {
    const { write, withEnv } = checkout();
    write("scripts/build.ts", 'throw new Error("no such import")');
    const result = await withEnv(["echo", "ran"]);
    expect(result).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining("no such import") });
  });

  test("is what scripts/sallyport runs, in the caller's folder", async () => {
    const { home, root, write, run } = checkout();
    write("scripts/build.ts", BUILD);
    const { stdout } = await run(join(root, "scripts/sallyport"), ["run", "two words"]);
    expect(JSON.parse(stdout)).toEqual([home, "run", "two words"]);
  });
});

test.each([
  ["this machine's tools", ""],
  ["Perl, as on macOS", "has() { false; };"],
])("a lock taken with %s holds others off until its holder is killed", async (_, prelude) => {
  const { home, root } = checkout();
  const take = (command: string) => {
    const script = `set -eu; . containers/base/shell.sh; ${prelude} locked "$HOME/lock" sh -c '${command}'`;
    return spawn("bash", ["-c", script], { cwd: root, detached: true, env: { PATH: process.env.PATH, HOME: home } });
  };
  const holder = take("echo held; cat");
  await once(holder.stdout, "data");
  const waiter = take("echo mine");
  expect(String(await once(waiter.stderr, "data"))).toContain("waiting for another set-up");
  process.kill(-holder.pid!, "SIGKILL");
  expect(String(await once(waiter.stdout, "data"))).toBe("mine\n");
});

test("apt sources enter the base image without passwords or comments", async () => {
  const { root, run } = checkout();
  const sources = "# token abc\ndeb https://me:p@ss@mirror.example/debian stable main";
  const script = '. "$0/containers/base/bootstrap.sh"; echo "$1" | without_credentials';
  expect((await run("bash", ["-c", script, root, sources])).stdout).toBe(
    "deb https://mirror.example/debian stable main\n",
  );
});
