/** Turns a run's event stream into the transcript. */
import { z } from "zod";
import { MAX_EVENT_CHARS } from "#protocol/events.ts";
import { clip } from "../../text.ts";
import { lookAgain } from "../observing.ts";
import { parseAnswer, readEvents } from "../responses.ts";
import type { Handle, Step } from "../upstream.ts";
import { askPerson, questionSchema } from "./approvals.ts";
import { endingSchema, endOf, runPath, type HermesCall } from "./runs.ts";

const text = z.string().nullish();
const eventSchema = z.object({
  ...endingSchema.shape,
  ...questionSchema.shape,
  event: z.string(),
  delta: text,
  text,
  tool: text,
  preview: text,
});

export async function followEvents(call: HermesCall, handle: Handle): Promise<Step> {
  const response = await call.fetch(runPath(call, handle, "/events"));
  // Hermes gives a tool call no id, so an end belongs to the oldest open call of that tool.
  const open: { id: string; name: string }[] = [];
  let calls = 0;
  for await (const { data } of readEvents(response)) {
    const frame = parseAnswer(data, eventSchema);
    const name = clip(frame.tool ?? "tool", 200);
    if (frame.event === "message.delta" && frame.delta) call.emit({ type: "text", text: frame.delta });
    if (frame.event === "message.interim" && frame.text) call.emit({ type: "status", message: clip(frame.text, 1000) });
    if (frame.event === "reasoning.available" && frame.text) call.emit({ type: "thinking", text: frame.text });
    if (frame.event === "tool.started") {
      const tool = { id: `tool-${++calls}`, name };
      open.push(tool);
      call.emit({ type: "tool_call", ...tool, status: "running", input: clip(frame.preview ?? "", MAX_EVENT_CHARS) });
    }
    if (frame.event === "tool.completed") {
      const at = open.findIndex((tool) => tool.name === name);
      const [tool] = at < 0 ? [] : open.splice(at, 1);
      if (tool) call.emit({ type: "tool_call", id: tool.id, status: frame.error ? "failed" : "completed" });
    }
    if (frame.event === "approval.request") handle = await askPerson(call, handle, frame);
    const isSettled = frame.event === "approval.responded" || (frame.event === "tool.completed" && open.length === 0);
    if (isSettled && handle.asking) {
      handle = { ...handle, asking: undefined };
      call.keep(handle);
    }
    const end = frame.event.startsWith("run.") && endOf(frame.event.slice("run.".length), frame);
    if (end) return end;
  }
  return lookAgain(handle);
}
