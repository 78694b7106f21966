/** Hermes 0.19: a run loads no history, its events can be read once, and an answer goes to the oldest open question. */
import { PassThrough } from "node:stream";
import { z } from "zod";
import { eventStream, FakeUpstream, json, linkedFiles, type Turn } from "./upstream.ts";

interface Run {
  events?: PassThrough;
  read?: boolean;
  questions: ((choice: string) => void)[];
  updatedAt: number;
}

const missing = () => json({ error: { message: "Run not found", code: "run_not_found" } }, 404);

export class FakeHermes extends FakeUpstream {
  #runs = new Map<Turn, Run>();
  #hasRunsApi: boolean;

  constructor(hasRunsApi = true) {
    super();
    this.#hasRunsApi = hasRunsApi;
  }

  settings = () => ({ kind: "hermes", api_key_env: "KEY" });

  emit(turn: Turn, event: object) {
    this.#runs.get(turn)!.events?.write(event);
  }

  /** Gives Hermes' verdict on this command. */
  ask(turn: Turn, command: string) {
    const run = this.#runs.get(turn)!;
    run.updatedAt += 60;
    this.emit(turn, { event: "approval.request", command, description: "recursive delete", timestamp: run.updatedAt });
    return new Promise<string>((resolve) => run.questions.push(resolve));
  }

  /** Hermes stops waiting for its oldest question, and says nothing. */
  giveUp(turn: Turn) {
    this.#runs.get(turn)!.questions.shift()!("timeout");
  }

  protected async handle(request: Request, route: string) {
    this.requireKey(request);
    if (route === "GET /v1/models") return json({ data: [{ id: "hermes-agent" }] });
    if (route === "POST /v1/chat/completions") return this.#chat(request);
    if (!this.#hasRunsApi) return new Response("404: Not Found", { status: 404 });
    if (route === "GET /v1/capabilities") return json({ features: { run_submission: true } });
    if (route === "POST /v1/runs") return this.#startRun(request);
    const [, method, id, action = ""] = /^(\w+) \/v1\/runs\/([^/]+)(.*)$/.exec(route) ?? [];
    const turn = this.find(id);
    const run = turn && this.#runs.get(turn);
    if (!run) return missing();
    if (`${method}${action}` === "GET") return json({ updated_at: run.updatedAt, ...this.#standing(turn, run) });
    if (`${method}${action}` === "GET/events") {
      if (run.read) return missing();
      run.read = true;
      return eventStream(run.events!);
    }
    if (`${method}${action}` === "POST/stop") {
      turn.stopped = true;
      return json({ status: "stopping" });
    }
    const { choice, all } = this.parse(
      await request.json(),
      z.object({ choice: z.enum(["once", "deny"]), all: z.boolean().optional() }),
    );
    if (run.questions.length === 0) return json({ error: { message: "No pending approval" } }, 409);
    for (const resolve of run.questions.splice(0, all ? Infinity : 1)) resolve(choice);
    this.emit(turn, { event: "approval.responded", choice });
    return json({ choice });
  }

  #standing({ ending }: Turn, run: Run) {
    if (!ending) return { status: run.questions.length > 0 ? "waiting_for_approval" : "running" };
    if ("failure" in ending) return { status: "failed", error: ending.failure };
    return { status: "completed", output: ending.text, usage: { input_tokens: 7, output_tokens: 3, total_tokens: 10 } };
  }

  async #startRun(request: Request) {
    const { input, session_id, conversation_history, model } = this.parse(
      await request.json(),
      z.object({
        input: z.string().min(1),
        session_id: z.string().optional(),
        conversation_history: z.array(z.object({ role: z.string(), content: z.string() })).default([]),
        model: z.string().optional(),
      }),
    );
    const history = conversation_history.map(({ content }) => content);
    const turn = this.take({ text: input, session: session_id, history, model, files: await linkedFiles(input) });
    const run = { events: new PassThrough({ objectMode: true }), questions: [], updatedAt: 1000 };
    this.#runs.set(turn, run);
    void turn.ended.then(() => {
      const { status, ...rest } = this.#standing(turn, run);
      run.events.end({ event: `run.${status}`, ...rest });
    });
    return json({ run_id: turn.id, status: "started" }, 202);
  }

  async #chat(request: Request) {
    const messages = z.array(z.object({ role: z.literal("user"), content: z.string() })).length(1);
    const body = this.parse(await request.json(), z.object({ messages, model: z.string(), stream: z.literal(false) }));
    const text = body.messages[0]!.content;
    const session = request.headers.get("x-hermes-session-id") ?? undefined;
    const turn = this.take({ text, session, model: body.model, files: await linkedFiles(text) });
    const ending = await turn.ended;
    const [content, finish_reason] = "failure" in ending ? [ending.failure, "error"] : [ending.text, "stop"];
    return json(
      { choices: [{ message: { content }, finish_reason }] },
      200,
      "failure" in ending ? { "x-hermes-completed": "false" } : {},
    );
  }
}
