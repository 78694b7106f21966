import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

/** Each coloured line is an element. */
const MAX_DIFF_LINES = 5000;

const LINE_KINDS: [RegExp, string][] = [
  [/^(diff |index |\+\+\+ |--- )/, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];

/** It can be focused, so that the keyboard can scroll it. */
export function Code({ text }: { text: string }): VNode {
  return <pre tabIndex={0}>{text}</pre>;
}

function coloured(text: string): VNode {
  const lines = text.replace(/\n$/, "").split("\n", MAX_DIFF_LINES + 1);
  if (lines.length > MAX_DIFF_LINES) return <Code text={text} />;
  return (
    <pre class="diff" tabIndex={0}>
      {lines.map((line) => (
        <span class={LINE_KINDS.find(([pattern]) => pattern.test(line))?.[1]}>{`${line}\n`}</span>
      ))}
    </pre>
  );
}

export function Diff({ text }: { text: string }): VNode {
  return useMemo(() => coloured(text), [text]);
}
