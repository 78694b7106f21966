/** The box in which a message and its files are put together. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { RequestFile } from "#protocol/run.ts";
import { client, randomId } from "../api.ts";
import { bytes } from "../format.ts";
import { useAction } from "../load.ts";
import { Icon } from "./icons.tsx";
import { Problem } from "./page.tsx";

interface Props {
  agent: string;
  /** `key` stays the same until the draft changes, so that sending it again after a failure cannot double it. */
  onSend: (message: string, files: RequestFile[], key: string) => Promise<void>;
  /** Stands in for the Send button while no message may be sent. */
  instead?: ComponentChildren;
}

interface Draft {
  text: string;
  files: File[];
  key: string;
}

export function Composer({ agent, onSend, instead }: Props): VNode {
  const [draft, setDraft] = useState<Draft>({ text: "", files: [], key: "" });
  const { busy, error, act } = useAction();
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  useEffect(() => box.current?.focus(), [agent]);

  const edit = (change: Partial<Draft>): void => {
    if (!busy) setDraft((was) => ({ ...was, ...change, key: randomId() }));
  };
  const attach = (files: FileList | null | undefined, event: Event): void => {
    if (!files?.length) return;
    event.preventDefault();
    edit({ files: [...draft.files, ...files] });
  };
  const send = (event: Event): void => {
    event.preventDefault();
    if (instead || (!draft.text.trim() && draft.files.length === 0)) return;
    act(async () => {
      const uploads = await Promise.all(draft.files.map((file) => client.upload(file.name, file)));
      const files = uploads.map(({ upload_id }) => ({ upload_id }));
      await onSend(draft.text, files, draft.key);
      setDraft({ text: "", files: [], key: "" });
    });
  };

  return (
    <form
      class="panel composer"
      onSubmit={send}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attach(event.dataTransfer?.files, event)}
    >
      <Problem error={error} />
      <textarea
        ref={box}
        aria-label="Message"
        placeholder={`Message ${agent}`}
        rows={2}
        readOnly={busy}
        value={draft.text}
        onInput={(event) => edit({ text: event.currentTarget.value })}
        onPaste={(event) => attach(event.clipboardData?.files, event)}
        onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)}
      />
      <div class="tools">
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={(event) => {
            attach(event.currentTarget.files, event);
            event.currentTarget.value = "";
          }}
        />
        <button type="button" onClick={() => picker.current?.click()}>
          Attach files
        </button>
        {draft.files.map((file) => (
          <span class="chip">
            {file.name} <span class="muted">{bytes(file.size)}</span>
            <button
              type="button"
              class="quiet"
              aria-label={`Remove ${file.name}`}
              onClick={() => edit({ files: draft.files.filter((other) => other !== file) })}
            >
              <Icon name="close" />
            </button>
          </span>
        ))}
        <span class="spacer" />
        {instead || (
          <button class="primary" aria-disabled={busy}>
            Send
          </button>
        )}
      </div>
    </form>
  );
}
