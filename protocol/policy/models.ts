/** Which models an agent may be asked for. The runner checks this too, as it lets no gateway write its argv. */
import type { GatewayAgent } from "../config/agent.ts";
import { SallyportError } from "../errors.ts";
import { matchesPattern } from "../patterns.ts";

type ModelPolicy = Pick<GatewayAgent, "id" | "model" | "allow_model_override" | "allowed_models">;

/** A model's name reaches an agent's command line, where it must not read as an option. */
const MODEL_NAME = /^\w[\w.:/@+[\]-]{0,255}$/;

export function checkModel(agent: ModelPolicy, override: string | undefined): void {
  if (override !== undefined && !agent.allow_model_override) {
    const hint = "An operator can set `allow_model_override = true` on the agent.";
    throw new SallyportError("model_refused", `The agent ${agent.id} takes no choice of model.`, hint);
  }
  if (override !== undefined && !MODEL_NAME.test(override)) {
    throw new SallyportError("model_refused", "That is not the name of a model.");
  }
  const model = override ?? agent.model;
  const allowed = agent.allowed_models;
  if (model !== undefined && allowed && !allowed.some((pattern) => matchesPattern(pattern, model))) {
    throw new SallyportError(
      "model_refused",
      `The agent ${agent.id} may not use the model ${model}. It allows: ${allowed.join(", ")}.`,
    );
  }
}
