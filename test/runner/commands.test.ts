import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { containersOf } from "#test/support/runner.ts";
import { configOf, type Harness, shell, startHarness } from "./harness.ts";

let it: Harness;
const sh = (message: string, options = {}) => it.gateway.run("sh", { message, ...options });

beforeAll(async () => {
  const args = ["%s|", "{artifact_dir}/a", "{input_dir}", "{model}", "{message}", "{other}"];
  it = await startHarness(
    configOf([
      shell("sh", { warm: 1, env: { GREETING: "hello" } }),
      shell("sum", { kind: "cli", command: "sha256sum", args: ["/dev/stdin"] }),
      shell("args", { command: "printf", args, model: "{input_dir}$&" }),
      shell("model", { args: ["-c", "echo {model}"], allow_model_override: true, allowed_models: ["small*"] }),
      shell("missing", { command: "no such program" }),
      shell("tight", { timeout_ms: 1500 }),
      shell("small", { limits: { memory_mb: 64 } }),
    ]),
  );
});
afterAll(() => it.stop());

describe("a command", () => {
  test("gets its message byte for byte, on a real pipe", async () => {
    const message = `\uFEFF \r\n\0é😀${"x".repeat(250_000)}\n\n`;
    const { text } = await it.gateway.run("sum", { message });
    expect(text).toBe(`${createHash("sha256").update(message).digest("hex")}  /dev/stdin`);
  });

  test("has its placeholders filled once, and need not read stdin", async () => {
    const { text } = await it.gateway.run("args", { message: "x".repeat(1_000_000) });
    expect(text).toBe("/artifacts/a|/inputs|{input_dir}$&|Read the user task from stdin.|{other}|");
  });

  test("is given only a model that the runner's own config allows, whatever the gateway says", async () => {
    expect((await it.gateway.run("model", { model: "small-2" })).text).toBe("small-2");
    for (const [agent, model] of [
      ["args", "small"],
      ["model", "large"],
      ["model", "small; echo more"],
    ] as const) {
      expect(await it.gateway.run(agent, { model })).toMatchObject({ text: "", error: { code: "model_refused" } });
    }
  });

  test("replies with trimmed stdout, keeps stderr for the transcript, and ends whatever it left running", async () => {
    const run = await sh(`sleep 600 & echo; echo " $PWD $HOME $GREETING $SALLYPORT_INPUT_DIR"; echo oops >/dev/stderr`);
    expect(run.error).toBeUndefined();
    expect(run.text).toBe("/workspace /home/agent hello /inputs");
    expect([run.said("text"), run.said("log")]).toEqual([run.text, "oops\n"]);
    expect(run.sandbox).toMatchObject({ image_id: expect.stringMatching(/^sha256:/), limits: { memory_mb: 512 } });
  });

  test("has a long reply and transcript cut with a notice", async () => {
    const run = await sh("yes é | head -n 1000000", { limits: { reply_bytes: 1001, transcript_bytes: 2_000_000 } });
    expect(run.text).toMatch(/^(é\n)+é?\n\n\[The reply was cut at 1001 bytes.]$/);
    expect(Buffer.byteLength(run.text)).toBeLessThanOrEqual(1001);
    expect(run.events.at(-1)).toEqual({ type: "status", message: "The transcript was cut at 2000000 bytes." });
  });
});

describe("files", () => {
  test("come in and go out whole, typed by their bytes", async () => {
    const data = Buffer.concat([Buffer.from([0]), randomBytes(5_000_000)]);
    const script = String.raw`cd $SALLYPORT_ARTIFACT_DIR; mkdir deep; cp "/inputs/my data" deep/copy.txt; : > empty.md
      printf 'GIF89a\1\0\1\0' > picture.html; echo '<script>' > fake.png`;
    const run = await sh(script, { files: { "my data": data } });
    expect(run.artifacts.map(({ name, type }) => [name, type])).toEqual([
      ["deep/copy.txt", "application/octet-stream"],
      ["empty.md", "text/markdown"],
      ["fake.png", "text/plain"],
      ["picture.html", "image/gif"],
    ]);
    expect(run.uploads[0].equals(data)).toBe(true);
  });

  test("all arrive when they are many and small", async () => {
    const run = await sh("for n in $(seq 200); do echo $n > /artifacts/$n; done", { limits: { files: 200 } });
    expect([run.artifacts.length, run.rejected_artifacts]).toEqual([200, []]);
  });

  test("that may not leave are named with a reason, and the rest still arrives", async () => {
    const script = String.raw`cd /artifacts; ln -s /etc/passwd a-link; ln -s /etc b-link; mkfifo c-pipe; echo > '..\up'
      echo > "$(printf 'd\033')"; echo > e-locked; chmod 0 e-locked; fill() { head -c $1 /dev/zero > $2; }
      fill 101 f-big; fill 100 g; fill 60 h; fill 1 i; fill 1 j; echo done`;
    const run = await sh(script, { limits: { files: 2, file_bytes: 100, total_file_bytes: 150 } });
    expect([run.text, run.artifacts.map(({ name }) => name)]).toEqual(["done", ["g", "i"]]);
    expect(Object.fromEntries(run.rejected_artifacts.map(({ name, reason }) => [name, reason]))).toEqual({
      "..\\up": "its name is not a safe relative path",
      "a-link": "it is a symbolic link",
      "b-link": "it is a symbolic link",
      "c-pipe": "it is not a regular file",
      "d\uFFFD": "its name is not a safe relative path",
      "e-locked": expect.stringContaining("permission denied"),
      "f-big": "it is larger than the limit of 100 bytes for a file",
      h: "a run's files may be at most 150 bytes in all",
      j: "a run may return at most 2 files",
    });
  });
});

describe("the container", () => {
  test("has loopback alone, no way to the host, a read-only root, and nothing of the run before", async () => {
    let connections = 0;
    const listener = createServer((socket) => socket.destroy() && connections++).listen(0, "127.0.0.1");
    await once(listener, "listening");
    const scratch = "/workspace /home/agent /artifacts /inputs /tmp /dev/shm";
    await sh(`for folder in ${scratch}; do echo secret > $folder/left; done; sleep 600 &`);
    const { text } = await sh(`ls -d /sys/class/net/*/ | cut -d/ -f5
      curl -s --noproxy '*' 127.0.0.1:${(listener.address() as AddressInfo).port}; echo "curl $?"
      touch /var/tmp/x /.sallyport/x 2>&1 | grep -c Read-only
      find ${scratch} -name left | wc -l; cat /proc/*/comm | grep -c sleep
      id -u; grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status | cut -f2`);
    listener.close();
    expect(text.split("\n")).toEqual(["lo", "curl 7", "2", "0", "0", "1000", "0000000000000000", "1"]);
    expect(connections).toBe(0);
  });

  test.each([
    ["exit_nonzero", "tight", "exit 3", /status 3/],
    ["timeout", "tight", "trap '' TERM; sleep 600", /1500 ms/],
    ["out_of_memory", "small", "tail /dev/zero", /64 MB/],
    ["sandbox_error", "missing", "", /"no such program" cannot be started/],
    ["cancelled", "small", "echo begun; sleep 600", /cancelled/],
  ])("is gone by the time that %s is reported", async (code, agent, message, expected) => {
    await expect.poll(() => containersOf(it.runner.id)).toHaveLength(1);
    const warm = containersOf(it.runner.id);
    const run = it.gateway.offer(agent, { message });
    await expect.poll(() => code !== "cancelled" || run.said("text") === "begun").toBe(true);
    if (code === "cancelled") run.direct({ next: "cancel" });
    expect((await run.ended).error).toMatchObject({ code, message: expect.stringMatching(expected) });
    expect(containersOf(it.runner.id)).toEqual(warm);
  });
});
