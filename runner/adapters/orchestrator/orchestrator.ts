/** `orchestrator`: runs whichever of the recipe's submit, status and cancel commands the job's step asks for. */
import { z } from "zod";
import type { OrchestratorAgent } from "#protocol/config/orchestrator.ts";
import { handleSchema } from "#protocol/job.ts";
import { type Adapter, SallyportError } from "../adapter.ts";
import { fillPlaceholders, linksToCopies, runToEnd } from "../command/command.ts";

const text = z.string().default("");
const stateSchema = z.enum(["running", "succeeded", "failed"]);
const submittedSchema = z
  .object({ handle: handleSchema.optional(), state: stateSchema.optional().catch(undefined), text })
  .refine(
    ({ handle, state }) => handle !== undefined || state === "succeeded" || state === "failed",
    'Give a handle, or else the state "succeeded" or "failed".',
  );
const statusSchema = z.object({ state: stateSchema, text });

function parsePrinted<Schema extends z.ZodType>(command: string, printed: string, schema: Schema): z.output<Schema> {
  try {
    return schema.parse(JSON.parse(printed));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : "It is not one JSON object.";
    throw new SallyportError("exit_nonzero", `What the ${command} command printed was not understood. ${cause}`);
  }
}

export const orchestratorAdapter: Adapter<OrchestratorAgent> = {
  artifacts: true,

  launch: (agent, { model, step }) => ({
    argv: agent[step?.name ?? "submit"].map((arg) => fillPlaceholders(arg, model)),
    env: step && { SALLYPORT_HANDLE: step.handle },
    files: linksToCopies(agent),
  }),

  async turn(turn) {
    const { step } = turn;
    // What it prints is for us, so it is logged and is no part of the reply.
    const printed = await runToEnd(turn, "log");
    if (step?.name === "cancel") return { text: "" };
    const report = step
      ? { ...parsePrinted("status", printed, statusSchema), handle: step.handle }
      : parsePrinted("submit", printed, submittedSchema);
    const { state, handle } = report;
    // A submit's handle outranks its state: a recipe may pass on whatever its system answered.
    if (handle !== undefined && (!step || state === "running")) return { text: report.text, handle };
    if (state === "failed") throw new SallyportError("upstream_error", report.text || "The work failed.");
    return { text: report.text };
  },
};
