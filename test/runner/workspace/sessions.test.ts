import { readdirSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { containersOf, docker } from "#test/support/runner.ts";
import { type Stack, startStack } from "#test/support/stack.ts";
import { shellAgent, turn } from "./support.ts";

let stack: Stack;

beforeAll(async () => {
  stack = await startStack({
    config: [
      "[limits]\nsession_bytes = 2_000_000\n",
      shellAgent("plain", 'instructions = "Answer in French."'),
      shellAgent("keeper", "workspace = {}"),
      shellAgent("live", 'lifetime = "session"\nmax_idle = 2', "artifact-cli"),
      shellAgent("roomy", "workspace.disk_mb = 120\nlimits = { memory_mb = 96, disk_mb = 8 }"),
      shellAgent("brief", 'lifetime = "session"\nidle_ms = 100'),
    ].join(""),
  });
});
afterAll(() => stack.stop());

const inSession =
  (agent: string, session: string) =>
  (script: string, more = {}) =>
    turn(stack, agent, script, { session, ...more });

/** Names, kinds, modes, link targets and contents. */
const DESCRIBE = `find . -mindepth 1 ! -name AGENTS.md -printf '%p %y %m %l\\n' | sort | cksum
  find . -type f -print0 | sort -z | xargs -0 cksum | cksum`;

describe("saved sessions", () => {
  test("a command with no workspace keeps nothing, and finds the guide", async () => {
    const say = inSession("plain", "plain");
    await say("echo x > left");
    expect((await say("ls; tail -1 AGENTS.md")).text).toBe("AGENTS.md\nAnswer in French.");
  });

  test("files of every kind come back as they were, through layers that add, replace and remove", async () => {
    const say = inSession("keeper", "kinds");
    const first = await say(String.raw`
      mkdir -p a/b empty was-folder; echo 1 > a/b/c; echo 2 > was-folder/x; echo 3 > was-file; : > none
      echo 4 > "$(printf 'caf\351 not utf-8')"; echo 5 > "é-$(printf %0200d 0)"; ln -s /nowhere link
      for n in 45 46 47 48 99; do d=$(printf %042d 0); mkdir -p $d; echo $n > $d/$(printf %0"$n"d 0); done
      head -c 600000 /dev/urandom > big; chmod 755 a/b/c; chmod 400 big; ${DESCRIBE}`);
    const second = await say(`${DESCRIBE}
      rm -r was-folder was-file a/b link; echo 6 > was-folder; mkdir was-file; ln -s a link; chmod 600 none; ${DESCRIBE}`);
    const third = await say(DESCRIBE);
    expect([first, second, third].flatMap((run) => [run.error ?? [], run.notices].flat())).toEqual([]);
    expect(second.text).toBe(`${first.text}\n${third.text}`);
    expect(third.text).not.toBe(first.text);
  });

  test("a failed turn does not advance a session, and no other session sees it", async () => {
    const say = inSession("keeper", "failing");
    await say("echo good > note");
    expect((await say("echo bad > note; exit 1")).status).toBe("failed");
    expect((await say("cat note")).text).toBe("good");
    expect((await inSession("keeper", "another")("ls")).text).toBe("AGENTS.md");
  });

  test("a turn stores only what it changed, and a damaged layer is an error that names the way out", async () => {
    const say = inSession("keeper", "small");
    const stored = () =>
      readdirSync(stack.gateway.stateDir, { recursive: true, encoding: "utf8" })
        .filter((file) => file.includes("/blobs/"))
        .map((file) => path.join(stack.gateway.stateDir, file));
    await say("head -c 900000 /dev/urandom > big");
    const before = stored();
    await say("echo small > note");
    const added = stored().filter((file) => !before.includes(file));
    expect(added.map((file) => statSync(file).size < 1000)).toEqual([true]);

    writeFileSync(added[0], Buffer.alloc(statSync(added[0]).size, 1));
    await stack.runner.workspaces.clear();
    expect((await say("ls")).error).toMatchObject({
      message: expect.stringContaining("restored"),
      hint: expect.stringContaining("!new"),
    });
  });

  test("a file that can no longer be read comes back as it was last saved", async () => {
    const say = inSession("keeper", "locked");
    await say("echo kept > file");
    await say("chmod 0 file; echo small > note");
    expect((await say("cat file note")).text).toBe("kept\nsmall");
  });

  test("past the cap the reply still comes, with a notice, and the session stays as it was", async () => {
    const say = inSession("keeper", "capped");
    await say("head -c 1200000 /dev/urandom > big");
    expect((await say("head -c 1200000 /dev/urandom > big; echo small > note")).notices).toEqual([]);
    const over = await say("head -c 1200000 /dev/zero > bigger; echo done");
    expect(over).toMatchObject({ text: "done", notices: [expect.stringContaining("limits.session_bytes")] });
    expect((await say("ls")).text).toBe("AGENTS.md\nbig\nnote");
  });
});

test("a workspace on disk holds more than memory would, is bounded, and goes with its container", async () => {
  const write = (name: string) => `dd if=/dev/zero of=${name} bs=1M count=100 oflag=dsync 2>/dev/null`;
  const script = `${write("a")}; grep -o 'volumes/[0-9a-f]*/_data /workspace' /proc/self/mountinfo`;
  const volume = /[0-9a-f]{64}/.exec((await turn(stack, "roomy", script)).text)![0];
  await expect.poll(() => docker("volume", "ls", "--quiet")).not.toContain(volume);
  const over = await turn(stack, "roomy", `${write("a")}; ${write("b")}; sleep 60`);
  expect(over.error?.message).toContain("workspace.disk_mb");
});

describe("live sessions", () => {
  test("one container serves a session's turns, with only each turn's own files, and never another session", async () => {
    const say = inSession("live", "one");
    const files = [{ name: "in.txt", data_base64: btoa("hello") }];
    const first = await say("sleep 600 & echo $! > /tmp/pid; cp /inputs/in.txt /artifacts", { files });
    const second = await say("kill -0 $(cat /tmp/pid); ls /inputs /artifacts");
    expect(first.artifacts).toMatchObject([{ name: "in.txt" }]);
    expect(second).toMatchObject({ text: "/artifacts:\n\n/inputs:", artifacts: [] });
    expect((await inSession("live", "two")("ls /tmp")).text).toBe("");
  });

  test("between turns the proxy takes no connection", async () => {
    const say = inSession("live", "quiet");
    const ask = 'curl -s -o /dev/null -w "%{http_code}\\n" "$HTTP_PROXY" || true';
    const started = await say(`${ask}; (for i in $(seq 600); do (${ask}) >> /tmp/seen; sleep 0.05; done) >/dev/null &`);
    expect(started.text).toBe("400");
    await expect.poll(async () => (await say("grep -c 000 /tmp/seen || true")).text, { interval: 300 }).not.toBe("0");
  });

  test("a failed turn ends the container, and more turns than there may be layers lose nothing", async () => {
    const say = inSession("live", "long");
    // A file that cannot be read keeps the turns' layers from being merged.
    await say("touch locked; chmod 0 locked");
    for (let count = 0; count < 66; count++) await say(`touch /tmp/live; echo ${count} >> log`);
    await say("test -e /tmp/live; echo lost >> log; exit 7");
    expect((await say("ls /tmp; wc -l < log")).text).toBe("66");
  });

  test("a container goes when it idles, or when too many wait", async () => {
    await expect.poll(() => containersOf(stack.runner.id)).toHaveLength(2);
    const say = inSession("brief", "idle");
    await say("touch /tmp/live kept");
    await expect.poll(() => containersOf(stack.runner.id)).toHaveLength(2);
    expect((await say("ls /tmp; ls kept")).text).toBe("kept");
  });

  test("a container whose session has moved on at another runner is not used again", async () => {
    const say = inSession("live", "moving");
    const { config } = stack.gateway;
    await say("echo first > note; touch /tmp/live");
    await stack.runner.reload({ ...config, runner: { ...config.runner, concurrency: 1 } });
    const blocker = await stack.client.createRun({ agent: "plain", message: "sleep 100" });
    await expect.poll(async () => (await stack.client.getRun(blocker.id)).status).toBe("running");
    const other = await stack.addRunner();
    expect((await say("ls /tmp; cat note; echo second > note")).text).toBe("first");
    await other.stop();
    await stack.client.cancelRun(blocker.id);
    expect((await say("ls /tmp; cat note")).text).toBe("second");
  });
});
