import type { VNode } from "preact";
import type { EventOf } from "#protocol/events.ts";
import { Code, Diff } from "../parts/code.tsx";
import { State } from "../parts/labels.tsx";

export function ToolCard({ call, ended }: { call: EventOf<"tool_call">; ended: boolean }): VNode {
  const { name, title, status, input, output, diff } = call;
  const unfinished = ended && (status === "pending" || status === "running");
  return (
    <details class="panel card">
      <summary>
        <strong>{name ?? "Tool"}</strong>
        <span class="subject">{title ?? input?.slice(0, 200)}</span>
        <State of={unfinished ? "unfinished" : status} />
      </summary>
      {input && <p class="caption">Input</p>}
      {input && <Code text={input} />}
      {diff && <Diff text={diff} />}
      {output && <p class="caption">Output</p>}
      {output && <Code text={output} />}
      {!input && !diff && !output && <p class="caption">The agent gave no details.</p>}
    </details>
  );
}
