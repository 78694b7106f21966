import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { z } from "zod";
import { configJsonSchema } from "#cli/config/json-schema.ts";
import { STARTER_CONFIG } from "#cli/project/starter.ts";

const schema = z.fromJSONSchema(configJsonSchema());

test.each([
  [STARTER_CONFIG, true],
  ['agents = [{ id = "a", kind = "cli", command = "sh", copy = ["a.sh"] }]', true],
  ['agents = [{ id = "a", recipe = "./a", brokers.URL = { header = "x-key" } }]', true],
  ['identities = [{ id = "a", aliases = [{ channel = "telegram", id = 7 }] }]', true],
  ['agents = [{ id = "a", kind = "cli" }]', false],
  ['agents = [{ id = "a", recipe = "./a", wram = 1 }]', false],
  ['identities = [{ id = "a", aliases = [{ channel = "telegram", id = true }] }]', false],
])("%#: it describes the file as it is written", (text, valid) => {
  expect(schema.safeParse(parse(text)).success).toBe(valid);
});
