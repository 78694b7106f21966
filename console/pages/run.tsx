import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { hasEnded, type Run } from "#protocol/run.ts";
import { client, randomId, runPath } from "../api.ts";
import { ActionButton } from "../parts/action-button.tsx";
import { State } from "../parts/labels.tsx";
import { Await, Page } from "../parts/page.tsx";
import { go, type PageProps } from "../route.ts";
import { Facts } from "../run/facts.tsx";
import { useFollowed } from "../run/follow.ts";
import { Transcript } from "../run/transcript.tsx";

function Controls({ run: { id, status } }: { run: Run }): VNode {
  const key = useMemo(randomId, []);
  const rerun = async (): Promise<void> => {
    const again = await client.request<Run>("POST", `${runPath(id)}/rerun`, { headers: { "idempotency-key": key } });
    go(`runs/${again.id}`);
  };
  // The keys keep a press that was meant for Cancel, and its error, from passing to the other button.
  return hasEnded(status) ? (
    <ActionButton key="rerun" action={rerun}>
      Run again
    </ActionButton>
  ) : (
    <ActionButton key="cancel" action={() => client.cancelRun(id)}>
      Cancel
    </ActionButton>
  );
}

export function RunPage({ id = "" }: PageProps): VNode {
  const loaded = useFollowed(id);
  const run = loaded.data?.run;
  return (
    <Page title={run?.agent ?? "Run"} beside={run && <State of={run.status} />} tools={run && <Controls run={run} />}>
      <Await loaded={loaded}>
        {(followed) => (
          <div class="run">
            <Transcript {...followed} />
            <Facts {...followed} />
          </div>
        )}
      </Await>
    </Page>
  );
}
