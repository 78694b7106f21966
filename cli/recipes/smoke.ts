/** A recipe's checks, in order. Each rests on the one before, so they end at the first that fails. */
import type { Logger } from "pino";
import { messageOf } from "#protocol/errors.ts";
import { runsInContainer } from "#runner/adapters/registry.ts";
import type { Recipe } from "./recipe.ts";
import { trialRun } from "./trial-run.ts";
import { Workshop } from "./workshop.ts";

export interface Check {
  recipe: string;
  check: "build" | "entry points" | "run";
  passed: boolean;
  seconds: number;
  /** The image that was made, or why the check failed. */
  detail: string;
}

type Step = [Check["check"], () => Promise<string | void>];

function stepsOf(recipe: Recipe, workshop: Workshop, logger: Logger, signal: AbortSignal): Step[] {
  const { agent, smoke } = recipe;
  const run: Step[] = smoke.message === undefined ? [] : [["run", () => trialRun(recipe, logger, signal)]];
  if (!runsInContainer(agent)) return run;
  const build: Step = ["build", async () => (await workshop.build(agent)).name];
  const tryEntryPoints = async (): Promise<void> => {
    const image = await workshop.build(agent);
    for (const argv of smoke.entry_points) {
      await workshop.tryCommand(agent, image, argv).catch((error: unknown) => {
        throw new Error(`${argv.join(" ")}: ${messageOf(error)}`, { cause: error });
      });
    }
  };
  return smoke.entry_points.length > 0 ? [build, ["entry points", tryEntryPoints], ...run] : [build, ...run];
}

export async function checkRecipes(
  recipes: Recipe[],
  { buildOnly, logger, signal }: { buildOnly: boolean; logger: Logger; signal: AbortSignal },
): Promise<Check[]> {
  const workshop = await Workshop.open(logger, signal);
  const checks: Check[] = [];
  for (const recipe of recipes) {
    const steps = stepsOf(recipe, workshop, logger.child({}, { level: "error" }), signal);
    for (const [check, step] of steps.filter(([name]) => !buildOnly || name === "build")) {
      signal.throwIfAborted();
      logger.info(`${recipe.name}: ${check}`);
      const began = performance.now();
      const outcome = await step().then(
        (detail) => ({ passed: true, detail: detail ?? "" }),
        (error: unknown) => ({ passed: false, detail: messageOf(error) }),
      );
      checks.push({
        recipe: recipe.name,
        check,
        ...outcome,
        seconds: Math.round((performance.now() - began) / 100) / 10,
      });
      if (!outcome.passed) break;
    }
  }
  return checks;
}
