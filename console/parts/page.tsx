/** What every page is made of. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { messageOf, SallyportError } from "#protocol/errors.ts";
import type { Loaded } from "../load.ts";

interface Titled {
  title: string;
  children: ComponentChildren;
}

interface PageParts extends Titled {
  beside?: ComponentChildren;
  tools?: ComponentChildren;
}

export function Page({ title, beside, tools, children }: PageParts): VNode {
  useEffect(() => {
    document.title = `${title} · Sallyport`;
  }, [title]);
  return (
    <>
      <div class="page-head">
        <h1>{title}</h1>
        {beside}
        <div class="tools">{tools}</div>
      </div>
      {children}
    </>
  );
}

export function Empty({ title, children }: Titled): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** The gateway's messages mark commands and keys with backticks. */
export function Message({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part))}</>;
}

export function Problem({ error }: { error: unknown }): VNode | null {
  if (!error) return null;
  return (
    <div class="problem" role="alert">
      <p>{messageOf(error)}</p>
      {error instanceof SallyportError && error.hint && (
        <p class="hint">
          <Message text={error.hint} />
        </p>
      )}
    </div>
  );
}

/** Data that could not be refreshed stays, under the reason. */
export function Await<Data>(props: { loaded: Loaded<Data>; children: (data: Data) => ComponentChildren }): VNode {
  const { data, error } = props.loaded;
  return (
    <>
      <Problem error={error} />
      {data === undefined ? !error && <p class="loading">Loading…</p> : props.children(data)}
    </>
  );
}
