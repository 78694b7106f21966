/** From the text of sallyport.toml to a checked config, or to all that is wrong with it. */
import path from "node:path";
import { configSchema, type Config } from "#protocol/config/config.ts";
import { conform } from "./conform.ts";
import { problemsOf } from "./issues.ts";
import { ConfigError, didYouMean, isTable, type Problem, type Table } from "./problems.ts";
import { resolveAgent } from "./recipes.ts";
import { referenceProblems } from "./references.ts";
import { parseToml } from "./toml.ts";

/** Paths in the text are relative to `file`, which need not exist. */
export function parseConfig(text: string, file: string): Config {
  const problems: Problem[] = [];
  const written = parseToml(text, file);

  // An agent without its recipe would be blamed for every key that the recipe has.
  const withoutRecipe = new Set<unknown>();
  if (Array.isArray(written.agents)) {
    written.agents = written.agents.map((agent: unknown, index) => {
      if (!isTable(agent)) return agent;
      const resolved = resolveAgent(agent, path.dirname(path.resolve(file)), (key, message) =>
        problems.push({ path: ["agents", index, key], message }),
      );
      if (!resolved) withoutRecipe.add(index);
      return resolved ?? { id: agent.id };
    });
  }

  const document = conform(configSchema, written, (key, known) =>
    problems.push({ path: key, message: `unknown key.${didYouMean(String(key.at(-1)), known)}` }),
  ) as Table;
  const parsed = configSchema.safeParse(document);
  const issues = parsed.error?.issues.filter(({ path: at }) => !(at[0] === "agents" && withoutRecipe.has(at[1])));
  problems.push(...problemsOf(issues ?? [], document), ...referenceProblems(document));
  if (!parsed.success || problems.length > 0) throw new ConfigError(file, problems, document);
  return parsed.data;
}
