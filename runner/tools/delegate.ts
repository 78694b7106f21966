/** Lets an agent start runs on other agents. The gateway decides whether it may. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type Delegated, delegatedSchema, delegationAnswerSchema } from "#protocol/delegation.ts";
import { messageOf } from "#protocol/errors.ts";
import { hasEnded } from "#protocol/run.ts";
import { PATHS } from "#protocol/shim.ts";
import { isSafeName } from "../files/artifacts.ts";
import { defineTool, type ToolRun } from "./tool.ts";

const taskSchema = z.strictObject({ agent: z.string().min(1).max(128), message: z.string().min(1) });
type Task = z.infer<typeof taskSchema>;

interface Answer {
  text: string;
  failed: boolean;
}

async function runToEnd({ transfer, emit, mask }: ToolRun, task: Task, abandoned: AbortSignal): Promise<Delegated> {
  const { gateway, job, signal } = transfer;
  const message = mask(task.message);
  abandoned.throwIfAborted();
  const answer = await gateway.ask(job, "delegations", { ...task, message, key: randomUUID() }, signal);
  let child = delegationAnswerSchema.parse(answer);
  if ("refused" in child) throw new Error(child.refused.message);
  const { id, agent } = child;
  emit({ type: "tool_call", id, name: "delegate", title: `Run on ${agent}`, input: message, status: "running" });
  let status: "completed" | "failed" = "failed";
  try {
    const waiting = AbortSignal.any([signal, abandoned]);
    while (!hasEnded(child.status))
      child = delegatedSchema.parse(await gateway.ask(job, `delegations/${id}/wait`, {}, waiting));
    if (!child.error) status = "completed";
    return child;
  } finally {
    emit({ type: "tool_call", id, status });
    if (!hasEnded(child.status)) gateway.ask(job, `delegations/${id}/cancel`, {}, signal).catch(() => {});
  }
}

/** Gives their paths in the parent's container. */
async function bringFiles({ transfer, sandbox }: ToolRun, { id, artifacts }: Delegated): Promise<string[]> {
  const { gateway, job, signal } = transfer;
  const paths = [];
  for (const [index, { name }] of artifacts.entries()) {
    if (!isSafeName(name)) continue;
    const path = `${PATHS.inputs}/${id}/${name}`;
    await gateway.download(
      job,
      `delegations/${id}/artifacts/${index}`,
      (body) => sandbox.writeFile(path, body),
      signal,
    );
    paths.push(path);
  }
  return paths;
}

async function perform(run: ToolRun, task: Task, abandoned: AbortSignal): Promise<Answer> {
  try {
    const child = await runToEnd(run, task, abandoned);
    if (child.error) throw new Error(child.error.message);
    const files = (await bringFiles(run, child)).map((path) => `File: ${path}`);
    return { text: [child.text, ...files].filter(Boolean).join("\n"), failed: false };
  } catch (error) {
    return { text: `Failed: ${messageOf(error)}`, failed: true };
  }
}

async function performInSequence(run: ToolRun, tasks: Task[], abandoned: AbortSignal): Promise<Answer[]> {
  const answers: Answer[] = [];
  for (const { agent, message } of tasks) {
    const last = answers.at(-1);
    if (last?.failed) break;
    const told = last ? `${message}\n\nThe reply to the step before:\n${last.text}` : message;
    answers.push(await perform(run, { agent, message: told }, abandoned));
  }
  return answers;
}

export const delegateTool = defineTool({
  name: "delegate",
  description:
    "Gives tasks to other agents and waits for their replies and files. Each starts with no memory and none of your " +
    "files, so its message must say everything. Tasks run in parallel unless in_sequence is true: then each is " +
    "also told the reply before it, and a failure stops the rest. A refusal lists the agents that you may use.",
  input: z.strictObject({ tasks: z.array(taskSchema).min(1).max(64), in_sequence: z.boolean().default(false) }),
  async call({ tasks, in_sequence }, run, abandoned) {
    const answers = await (in_sequence
      ? performInSequence(run, tasks, abandoned)
      : Promise.all(tasks.map((task) => perform(run, task, abandoned))));
    const text = answers
      .map((answer, index) =>
        tasks.length > 1 ? `## Task ${index + 1}: ${tasks[index]?.agent}\n${answer.text}` : answer.text,
      )
      .join("\n\n");
    if (answers.some(({ failed }) => failed)) throw new Error(text);
    return text;
  },
});
