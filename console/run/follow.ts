/** One run, kept up to date. */
import { useEffect, useMemo, useState } from "preact/hooks";
import { hasEnded, type Asked, type Run } from "#protocol/run.ts";
import { client, get, runPath } from "../api.ts";
import { noticeSignOut, useLoad, useLoadOnce, type Loaded } from "../load.ts";
import { Story } from "./fold.ts";

/** Events can come far faster than a page can be drawn. */
const DRAW_EVERY_MS = 80;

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
    let timer: number | undefined;
    const follow = async (): Promise<void> => {
      for await (const event of client.events(id, { signal: following.signal })) {
        story.add(event);
        timer ??= setTimeout(() => {
          timer = undefined;
          draw((was) => ({ ...was }));
        }, DRAW_EVERY_MS);
      }
    };
    follow().catch((error: unknown) => {
      if (following.signal.aborted) return;
      noticeSignOut(error);
      draw({ error });
    });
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
