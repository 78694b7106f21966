/** A command's process is made in its warm container, and must behave as if it had been started for its job. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { containersOf, docker } from "#test/support/runner.ts";
import { configOf, type Harness, startHarness } from "./harness.ts";

let it: Harness;

/** It tells what it finds before it reads its message. A shell has no descriptor above 2 unless it was given one. */
const TELL = `echo >>/tmp/starts; echo "$(wc -l </tmp/starts) [$(ls /inputs)] [$0]"; { true <&3; } 2>/dev/null && echo gate; cat`;
const OVERRIDABLE = { kind: "cli", allow_model_override: true, warm: 0 };

beforeAll(async () => {
  it = await startHarness(
    configOf([
      { ...OVERRIDABLE, id: "tell", command: "sh", args: ["-c", TELL, "{model}"], warm: 1 },
      { ...OVERRIDABLE, id: "env", command: "env", args: ["MODEL={model}"], env: { ODD: "a 'b'\n$c" } },
      { ...OVERRIDABLE, id: "shell-env", command: "env", env: { IFS: "x", PWD: "/elsewhere" } },
      { ...OVERRIDABLE, id: "absent", command: "nothing", args: ["{model}"] },
      { ...OVERRIDABLE, id: "not-a-program", command: "/etc/passwd", args: ["{model}"] },
      { ...OVERRIDABLE, id: "exits", command: "sh", args: ["-c", "exit 127", "{model}"] },
    ]),
  );
});
afterAll(() => it.stop());

test("a warm container holds the process, and has not run its program", () => {
  const [id] = containersOf(it.runner.id);
  expect(docker("top", id!)).toContain("/tmp/starts");
  expect(docker("exec", id!, "ls", "/tmp")).not.toContain("starts");
});

test.each([
  ["is plain", {}, "1 [] []\nasked"],
  ["brings a file", { files: { a: Buffer.from("a") } }, "1 [a] []\nasked"],
  ["names a model", { model: "large" }, "1 [] [large]\nasked"],
])("the program runs once, and sees all of a job that %s", async (_, job, said) => {
  expect((await it.gateway.run("tell", { message: "asked", ...job })).text).toBe(said);
});

// A job that names a model changes the command line, so its process is started the usual way.
test("its environment is that of a process that was not held", async () => {
  const variables = async (model?: string) => {
    const { text } = await it.gateway.run("env", { model });
    return text.split("\n").filter((line) => !line.startsWith("MODEL="));
  };
  const held = await variables();
  expect(held).toEqual(expect.arrayContaining(["ODD=a 'b'", "$c"]));
  expect(held.toSorted()).toEqual((await variables("large")).toSorted());
});

test("variables that a shell would change reach the program as they were set", async () => {
  expect((await it.gateway.run("shell-env")).text.split("\n")).toEqual(
    expect.arrayContaining(["IFS=x", "PWD=/elsewhere"]),
  );
});

test.each([
  ["absent", "the image has no such program"],
  ["not-a-program", "it is not an executable file"],
  ["exits", "127"],
])("the command %s fails as one that was not held does", async (agent, why) => {
  const { error } = await it.gateway.run(agent);
  expect(error?.message).toContain(why);
  expect(error).toEqual((await it.gateway.run(agent, { model: "large" })).error);
});
