/** A recipe by itself, outside any config: the agent that it makes, and how it is checked. */
import path from "node:path";
import { z } from "zod";
import type { Agent } from "#protocol/config/agent.ts";
import type { Config } from "#protocol/config/config.ts";
import { SallyportError } from "#protocol/errors.ts";
import { checkKeys } from "../config/load.ts";
import { ConfigError } from "../config/problems.ts";
import { findRecipe, RECIPE_FILE } from "../config/recipes.ts";
import { readTextFile } from "../config/text-file.ts";
import { parseToml } from "../config/toml.ts";

const smokeSchema = z
  .strictObject({
    entry_points: z.array(z.tuple([z.string().min(1)], z.string())).default([]),
    message: z.string().optional(),
    status: z.enum(["succeeded", "failed"]).optional(),
    reply: z.string().optional(),
    artifacts: z.record(z.string(), z.string()).optional(),
    answers: z.record(z.string().regex(/^[A-Z]+ \/\S*$/), z.json()).default({}),
    agent: z.record(z.string(), z.unknown()).default({}),
  })
  .refine(
    ({ message, status, reply, artifacts }) =>
      (message === undefined) === ((status ?? reply ?? artifacts) === undefined),
    "Give a message together with what is expected of it: status, reply or artifacts.",
  );
export type Smoke = z.infer<typeof smokeSchema>;

export interface Recipe {
  name: string;
  agent: Agent;
  /** Holds that agent alone. */
  config: Config;
  smoke: Smoke;
}

export function folderOf(name: string): string {
  let problem = "";
  const folder = findRecipe(name, process.cwd(), (_key, message) => (problem = message));
  if (!folder) throw new SallyportError("invalid_request", problem, "`sallyport recipes list` shows the shipped ones.");
  return folder;
}

export function loadRecipe(name: string): Recipe {
  const folder = folderOf(name);
  const file = path.join(folder, RECIPE_FILE);
  const { data: smoke, error } = smokeSchema.safeParse(parseToml(readTextFile(file), file).smoke ?? {});
  if (!smoke) throw new SallyportError("invalid_config", `[smoke] in ${file}:\n${z.prettifyError(error)}`, "");
  const { config, problems, document } = checkKeys(
    { agents: [{ ...smoke.agent, id: "recipe", recipe: folder }] },
    folder,
  );
  const agent = config?.agents[0];
  if (!config || !agent || problems.length > 0) throw new ConfigError(file, problems, document);
  return { name, agent, config, smoke };
}
