/** One run, kept up to date. */
import { useEffect, useMemo, useState } from "preact/hooks";
import { SallyportError } from "#protocol/errors.ts";
import { hasEnded, type Asked, type Run } from "#protocol/run.ts";
import { client, get, runPath } from "../api.ts";
import { noticeSignOut, useLoad, useLoadOnce, type Loaded } from "../load.ts";
import { Story } from "./fold.ts";

/** Events can come far faster than a page can be drawn. */
const DRAW_EVERY_MS = 80;
const RETRY_MS = 5000;

export interface Followed {
  run: Run;
  asked: Asked;
  story: Story;
}

function useStory(id: string): Loaded<Story> & { data: Story } {
  const story = useMemo(() => new Story(), [id]);
  const [{ error }, draw] = useState<{ error?: unknown }>({});
  useEffect(() => {
    const following = new AbortController();
    const { signal } = following;
    let timer: number | undefined;
    let after = 0;
    const read = async (): Promise<void> => {
      for await (const event of client.events(id, { after, signal })) {
        after = event.seq;
        story.add(event);
        timer ??= setTimeout(() => {
          timer = undefined;
          draw({});
        }, DRAW_EVERY_MS);
      }
    };
    // The client gives up on a long outage, and a laptop may sleep for longer than that.
    const follow = (): void =>
      void read().catch((error: unknown) => {
        if (signal.aborted) return;
        if (!(error instanceof SallyportError && error.status < 500)) return void setTimeout(follow, RETRY_MS);
        noticeSignOut(error);
        draw({ error });
      });
    follow();
    return () => following.abort();
  }, [story]);
  return { data: story, error };
}

export function useFollowed(id: string): Loaded<Followed> {
  const story = useStory(id);
  const asked = useLoadOnce(() => get<Asked>(`${runPath(id)}/request`), [id]);
  const run = useLoad(
    () => client.getRun(id),
    [id, story.data.stage],
    ({ status }) => !hasEnded(status),
  );
  return {
    data: run.data && asked.data && { run: run.data, asked: asked.data, story: story.data },
    error: run.error ?? asked.error ?? story.error,
  };
}
