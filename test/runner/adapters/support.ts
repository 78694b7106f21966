import type { SallyportClient } from "#client/client.ts";
import type { RunEvent } from "#protocol/events.ts";
import type { RunRequest } from "#protocol/run.ts";

/** A run to its end, with its transcript, and each tool call folded into one. */
export async function watch(
  client: SallyportClient,
  request: RunRequest,
  onEvent?: (event: RunEvent, id: string) => unknown,
) {
  const { id } = await client.createRun(request);
  const events: RunEvent[] = [];
  const calls = new Map<string, object>();
  for await (const event of client.events(id)) {
    events.push(event);
    if (process.env.SHOW_EVENTS) console.error(JSON.stringify(event).slice(0, 700));
    if (event.type === "tool_call") calls.set(event.id, { ...calls.get(event.id), ...event });
    await onEvent?.(event, id);
  }
  const said = (type: "text" | "thinking") => events.map((event) => (event.type === type ? event.text : "")).join("");
  return { ...(await client.getRun(id)), events, calls: [...calls.values()], said };
}

/** For `watch`: answers every request for permission, and lists what was asked. */
export function answering(client: SallyportClient, decision: "allow" | "deny", asked: string[] = []) {
  return async (event: RunEvent, id: string) => {
    if (event.type !== "approval" || event.state !== "pending") return;
    asked.push(event.subject);
    await client.request("POST", `/api/runs/${id}/approvals/${event.code}`, { json: { decision } });
  };
}
