import { expect, test } from "vitest";
import { parseConfig } from "#cli/config/load.ts";

const BASE = `
identities = [{ id = "ada" }, { id = "unrouted" }]
routing = [{ identity = "ada", default_agent = "one" }]
agents = [{ id = "one", kind = "cli", command = "cat" }, { id = "two", kind = "cli", command = "cat" }]`;

const hook = (keys: string, id = "h") => `hooks = [{ id = "${id}", secret_env = "S", ${keys} }]`;
const schedule = (keys: string) => `{ id = "s", cron = "@daily", message = "m", ${keys} }`;

test.each([
  [hook('identity = "ada"', "agent"), /hooks\[0\].id.*built-in route/],
  [hook('identity = "unrouted"'), /hooks\[0\].identity.*no routing rule/],
  [hook('identity = "adda"'), /hooks\[0\].identity.*Did you mean "ada"/],
  [hook('identity = "ada", agent = "two"'), /hooks\[0\].agent.*allowed_agents/],
  [hook('identity = "ada", deliver = [{ url = "https://example.com/x" }]'), /deliver\[0\].*allowed_deliveries/],
  [hook('identity = "ada", message = "{{#open}}"'), /hooks\[0\].message.*Unclosed section/],
  [`schedules = [${schedule('identity = "ada", agent = "two"')}]`, /schedules\[0\].agent.*allowed_agents/],
  [`schedules = [${schedule('identity = "ada"')}, ${schedule('identity = "ada"')}]`, /schedules\[1\].id.*already used/],
])("%s is refused", (text, problem) => {
  expect(() => parseConfig(`${BASE}\n${text}`, "sallyport.toml")).toThrow(problem);
});
