// The submit, status and cancel commands. They use OpenCode's HTTP API, as `oh-my-opencode run` does. That command
// takes the task in argv, blocks until the work ends, and cuts the summary short.
import { text } from "node:stream/consumers";

interface Message {
  info: { role: string; time: { completed?: number }; error?: { name: string; data?: { message?: string } } };
  parts: { type: string; text?: string }[];
}

/** OmO wakes an idle session when a background task ends, so one that has only just stopped may go on. */
const SETTLE_MS = 10_000;
/** It also wakes one that has open todos, but gives up in the end. */
const STALLED_MS = 10 * 60_000;

const { OPENCODE_URL, OMO_AGENT = "", SALLYPORT_HANDLE: handle = "" } = process.env;

async function send(path: string, body?: object): Promise<Response> {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${OPENCODE_URL}${path}`, body && post);
  if (!response.ok) throw new Error(`OpenCode answered ${response.status} to ${path}: ${await response.text()}`);
  return response;
}

async function read<Answer>(path: string, body?: object): Promise<Answer> {
  return (await (await send(path, body)).json()) as Answer;
}

async function withDescendants(session: string): Promise<string[]> {
  const children = await read<{ id: string }[]>(`/session/${session}/children`);
  return [session, ...(await Promise.all(children.map(({ id }) => withDescendants(id)))).flat()];
}

async function submit(): Promise<object> {
  const names = (await read<{ name: string }[]>("/agent")).map(({ name }) => name);
  // OmO lists its agents by names such as "Sisyphus - ultraworker", some behind invisible characters that sort them.
  const key = (name: string): string | undefined =>
    name
      .replaceAll(/\p{Cf}/gu, "")
      .split(" - ")[0]
      ?.trim()
      .toLowerCase();
  const agent = names.find((name) => key(name) === key(OMO_AGENT));
  if (!agent) {
    return {
      state: "failed",
      text: `The server has no agent ${OMO_AGENT}, only ${names.join(", ")}. Is OmO installed in it?`,
    };
  }
  const parts = [{ type: "text", text: await text(process.stdin) }];
  const { id } = await read<{ id: string }>("/session", { title: "Request from Sallyport" });
  await send(`/session/${id}/prompt_async`, { agent, parts, tools: { question: false } });
  return { handle: id, text: `OmO has it as ${id}.` };
}

async function status(): Promise<object> {
  const sessions = await withDescendants(handle);
  const states = await read<Record<string, { type: string }>>("/session/status");
  const todos = await read<{ content: string; status: string }[]>(`/session/${handle}/todo`);
  const open = todos.filter((todo) => todo.status !== "completed" && todo.status !== "cancelled");
  const progress = open[0] ? `${todos.length - open.length} of ${todos.length} done. Next: ${open[0].content}` : "";
  const running = { state: "running", text: progress };
  if (sessions.some((id) => (states[id]?.type ?? "idle") !== "idle")) return running;

  const last = (await read<Message[]>(`/session/${handle}/message?limit=1`)).at(-1);
  if (last?.info.role !== "assistant") return running;
  const { error, time } = last.info;
  const idleMs = Date.now() - (time.completed ?? Date.now());
  if (idleMs < SETTLE_MS) return running;
  if (error) return { state: "failed", text: error.data?.message ?? error.name };
  if (open[0]) return idleMs < STALLED_MS ? running : { state: "failed", text: `OmO stopped with ${progress}` };
  const said = last.parts.filter(({ type }) => type === "text").map((part) => part.text);
  return { state: "succeeded", text: said.join("\n\n") };
}

async function cancel(): Promise<object> {
  for (const id of await withDescendants(handle)) await send(`/session/${id}/abort`, {});
  return {};
}

const commands: Record<string, () => Promise<object>> = { submit, status, cancel };
const command = commands[process.argv[2] ?? ""];
if (!command) throw new Error("Give submit, status or cancel.");
console.log(JSON.stringify(await command()));
