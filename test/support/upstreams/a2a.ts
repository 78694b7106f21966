/** An A2A agent that speaks exactly one version, and refuses the other's spelling. */
import { z } from "zod";
import { FakeUpstream, json, type Turn } from "./upstream.ts";

const ids = {
  messageId: z.string(),
  contextId: z.string().optional(),
  taskId: z.string().optional(),
  metadata: z.object({}).optional(),
};

const VERSIONS = {
  "0.3": {
    methods: ["message/send", "tasks/get", "tasks/cancel"],
    params: z.strictObject({
      configuration: z.strictObject({ blocking: z.literal(false) }),
      message: z.strictObject({
        ...ids,
        kind: z.literal("message"),
        role: z.literal("user"),
        parts: z.array(
          z.union([
            z.strictObject({ kind: z.literal("text"), text: z.string() }),
            z
              .strictObject({ kind: z.literal("file"), file: z.object({ name: z.string(), bytes: z.base64() }) })
              .transform(({ file }) => ({ name: file.name, text: atob(file.bytes) })),
          ]),
        ),
      }),
    }),
    card: (url: string) => ({ url, protocolVersion: "0.3.0" }),
    state: (state: string) => state,
    text: (text: string) => ({ kind: "text", text }),
    file: (name: string, text: string) => ({ kind: "file", file: { name, bytes: btoa(text) } }),
    sent: (task: object) => ({ kind: "task", ...task }),
  },
  "1.0": {
    methods: ["SendMessage", "GetTask", "CancelTask"],
    params: z.strictObject({
      configuration: z.strictObject({ returnImmediately: z.literal(true) }),
      message: z.strictObject({
        ...ids,
        role: z.literal("ROLE_USER"),
        parts: z.array(
          z.union([
            z.strictObject({ text: z.string() }),
            z
              .strictObject({ raw: z.base64(), filename: z.string(), mediaType: z.string() })
              .transform(({ filename, raw }) => ({ name: filename, text: atob(raw) })),
          ]),
        ),
      }),
    }),
    card: (url: string) => ({ supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }] }),
    state: (state: string) => `TASK_STATE_${state.toUpperCase()}`,
    text: (text: string) => ({ text }),
    file: (filename: string, text: string) => ({ filename, raw: btoa(text) }),
    sent: (task: object) => ({ task }),
  },
};

export class FakeA2a extends FakeUpstream {
  #version: keyof typeof VERSIONS;
  #hasCard: boolean;

  constructor(version: keyof typeof VERSIONS, hasCard = true) {
    super();
    this.#version = version;
    this.#hasCard = hasCard;
  }

  settings = () => ({ kind: "a2a", api_key_env: "KEY", endpoint: this.#hasCard ? this.url : `${this.url}/rpc` });

  protected async handle(request: Request, route: string) {
    const version = VERSIONS[this.#version];
    if (route === "GET /.well-known/agent-card.json" && this.#hasCard) {
      const skills = [{ id: "translate", name: "Translation", description: "Translates text", tags: ["language"] }];
      return json({ name: "Remote", description: "A remote agent", skills, ...version.card(`${this.url}/rpc`) });
    }
    if (route !== "POST /rpc") return new Response("Not Found", { status: 404 });
    this.requireKey(request);
    const { id, method, params } = await request.json();
    const answer = (outcome: object) => json({ jsonrpc: "2.0", id, ...outcome });
    const action = version.methods.indexOf(method);
    if (action < 0) return answer({ error: { code: -32601, message: "Method not found" } });
    if ((request.headers.get("a2a-version") ?? "0.3") !== this.#version)
      return answer({ error: { code: -32009, message: "Version" } });
    if (action === 0) {
      const { message } = this.parse(params, version.params);
      const [first, ...files] = message.parts;
      const turn = this.take({ text: first!.text, session: message.contextId ?? crypto.randomUUID(), files });
      return answer({ result: version.sent(this.#task(turn)) });
    }
    const turn = this.find(params.id);
    if (!turn) return answer({ error: { code: -32001, message: "Task not found" } });
    if (action === 2) turn.stopped = true;
    return answer({ result: this.#task(turn) });
  }

  #task({ id, session, ending, stopped }: Turn) {
    const version = VERSIONS[this.#version];
    const task = (state: string, said?: string, parts?: object[]) => ({
      id,
      contextId: session,
      status: { state: version.state(state), message: said && { parts: [version.text(said)] } },
      artifacts: parts && [{ artifactId: "a", parts }],
    });
    if (stopped) return task("canceled");
    if (!ending) return task("working", "Thinking it over");
    if ("failure" in ending) return task("failed", ending.failure);
    return task("completed", undefined, [
      version.text(ending.text),
      ...(ending.files ?? []).map(({ name, text }) => version.file(name, text)),
    ]);
  }
}
