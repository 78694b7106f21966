import { readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { makeFolder } from "#test/support/cli.ts";
import { freePort } from "#test/support/free-port.ts";
import { FakeMatrix } from "#test/support/platforms/matrix.ts";
import { FakeTelegram } from "#test/support/platforms/telegram.ts";

const folder = makeFolder();
const [telegram, matrix] = [new FakeTelegram(), new FakeMatrix()];
let up: Awaited<ReturnType<typeof folder.serve>>;

beforeAll(async () => {
  await Promise.all([telegram.start(), matrix.start()]);
  const port = await freePort();
  const env = { ...telegram.env, ...matrix.env, MOCK_TOKEN: "made-up-mock-token" };
  folder.write(
    ".env",
    Object.entries(env)
      .map((pair) => pair.join("="))
      .join("\n"),
  );
  folder.write(
    "sallyport.toml",
    `identities = [{ id = "ada", aliases = [{ channel = "telegram", id = "1001" }, { channel = "mock", id = "ada" }] }]
routing = [{ default_agent = "echo" }]
agents = [{ id = "echo", kind = "cli", command = "sh", args = ["-c", "cat - {input_dir}/*"], warm = 0 }]
${telegram.config()}${matrix.config()}[[channels]]
kind = "mock"
token_env = "MOCK_TOKEN"
api_url = "http://127.0.0.1:${port}"`,
  );
  up = await folder.serve(["up", "--poll"]);
});

afterAll(async () => {
  await folder.remove();
  await Promise.all([telegram.stop(), matrix.stop()]);
});

test("`up --poll` answers Telegram with no webhook, and gets past an update that cannot be read", async () => {
  const [ping] = telegram.hooks({ from: "1001", text: "!ping" });
  telegram.pending.push({ update_id: 1, message: "nonsense" }, JSON.parse(ping!.body!));
  await expect.poll(() => [telegram.textIn("1001"), telegram.pending]).toEqual(["pong", []]);
});

test("`channels chat` runs a recipe as a mock sender", async () => {
  folder.write("note.txt", " and a file");
  const chat = await folder.run(["channels", "chat", "mock", "--as", "ada", "--file", "note.txt"], {
    input: "a line\n",
  });
  expect(chat).toMatchObject({ code: 0, stdout: "a line and a file\n" });
  const stranger = await folder.run(["channels", "chat", "mock", "--as", "eve", "--wait", "1"], { input: "hi\n" });
  expect(stranger).toMatchObject({ code: 1, stderr: expect.stringContaining("An unknown sender is ignored") });
});

test("`channels setup` prints a file without its secrets, or saves it with them", async () => {
  const printed = await folder.run(["channels", "setup", "matrix"]);
  expect(printed).toMatchObject({ code: 0, stdout: expect.stringContaining('as_token: "${MATRIX_AS_TOKEN}"') });
  await folder.run(["channels", "setup", "matrix", "--out", "r.yaml"]);
  expect(readFileSync(folder.path("r.yaml"), "utf8")).toContain('as_token: "made-up-as-token"');
  expect(statSync(folder.path("r.yaml")).mode & 0o777).toBe(0o600);
});

test("`channels setup` registers a webhook, which polling then leaves alone", async () => {
  expect((await folder.run(["channels", "setup", "telegram"])).code).toBe(1);
  expect((await folder.run(["channels", "setup", "telegram", "--url", "https://gateway.test"])).code).toBe(0);
  await up.prints(/webhook is active/);
  expect(telegram.webhook!.url).toBe("https://gateway.test/channels/telegram");
  expect(up.printed.stdout + up.printed.stderr).not.toContain("made-up");
});
