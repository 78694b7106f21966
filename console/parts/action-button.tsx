import type { ComponentChildren, VNode } from "preact";
import { useAction } from "../load.ts";
import { Problem } from "./page.tsx";

interface Props {
  action: () => Promise<unknown>;
  kind?: "primary" | "quiet";
  /** For a button that shows only an icon. */
  label?: string;
  /** Asked first, for an action that cannot be taken back. */
  question?: string;
  children: ComponentChildren;
}

/** While busy it is not `disabled`, which would take the keyboard's focus away. */
export function ActionButton({ action, kind, label, question, children }: Props): VNode {
  const { busy, error, act } = useAction();
  const onClick = (): void => {
    if (!question || confirm(question)) act(action);
  };
  return (
    <>
      <button type="button" class={kind} aria-label={label} title={label} aria-disabled={busy} onClick={onClick}>
        {children}
      </button>
      <Problem error={error} />
    </>
  );
}
