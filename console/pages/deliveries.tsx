import type { VNode } from "preact";
import type { FailedDelivery, FailedDeliveryList } from "#protocol/delivery.ts";
import { get, post } from "../api.ts";
import { useLoad } from "../load.ts";
import { ActionButton } from "../parts/action-button.tsx";
import { State, Time } from "../parts/labels.tsx";
import { Await, Empty, Page } from "../parts/page.tsx";
import { PAGE_SIZE, Pager, Table, type Column } from "../parts/table.tsx";
import { href, type PageProps } from "../route.ts";

const COLUMNS: Column<FailedDelivery>[] = [
  { head: "State", cell: ({ state }) => <State of={state} /> },
  { head: "Identity", cell: ({ identity }) => identity },
  {
    head: "To, and why not",
    kind: "wide",
    cell: ({ to, reason }) => (
      <>
        <code>{to}</code>
        <p class="muted">{reason}</p>
      </>
    ),
  },
  { head: "When", kind: "number", cell: ({ at }) => <Time at={at} /> },
  {
    head: "Actions",
    kind: "action",
    cell: ({ id, run_id, state }) => (
      <div class="tools">
        {run_id && (
          <a class="button" href={href(`runs/${run_id}`)}>
            Run
          </a>
        )}
        <ActionButton
          question={state === "unknown" ? "This message may have arrived already. Send it again?" : undefined}
          action={() => post(`/api/deliveries/${encodeURIComponent(id)}/replay`)}
        >
          Replay
        </ActionButton>
      </div>
    ),
  },
];

export function DeliveriesPage(route: PageProps): VNode {
  const { cursor } = route.query;
  const loaded = useLoad(() => get<FailedDeliveryList>("/api/deliveries", { cursor, limit: PAGE_SIZE }), [cursor]);
  return (
    <Page title="Failed deliveries">
      <Await loaded={loaded}>
        {({ deliveries, next_cursor }) => (
          <>
            {deliveries.length > 0 ? (
              <Table label="Failed deliveries" columns={COLUMNS} rows={deliveries} />
            ) : (
              <Empty title="No failed deliveries">
                A reply that a chat or a callback refuses is kept here. Fix the cause, then replay it: the agent does
                not run again.
              </Empty>
            )}
            <Pager route={route} next={next_cursor} />
          </>
        )}
      </Await>
    </Page>
  );
}
