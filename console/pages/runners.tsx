import type { VNode } from "preact";
import type { RunnerInfo } from "#protocol/link.ts";
import { client, post } from "../api.ts";
import { words } from "../format.ts";
import { useLoad } from "../load.ts";
import { ActionButton } from "../parts/action-button.tsx";
import { State } from "../parts/labels.tsx";
import { Await, Empty, Message, Page } from "../parts/page.tsx";
import { Table, type Column } from "../parts/table.tsx";

function Offering({ agents, problem }: RunnerInfo): VNode {
  return (
    <>
      <p>{agents.map(({ id, state }) => (state === "ready" ? id : `${id} (${words(state)})`)).join(", ")}</p>
      {problem && (
        <p class="trouble">
          <Message text={problem} />
        </p>
      )}
    </>
  );
}

const COLUMNS: Column<RunnerInfo>[] = [
  {
    head: "State",
    cell: ({ silent, problem, state }) => <State of={silent ? "silent" : problem ? "unable" : state} />,
  },
  { head: "Runner", cell: ({ id }) => <code>{id}</code> },
  { head: "Pool", cell: ({ pool }) => pool },
  { head: "Agents", kind: "wide", cell: (runner) => <Offering {...runner} /> },
  { head: "Active", kind: "number", cell: ({ active, concurrency }) => `${active} of ${concurrency}` },
  { head: "Warm", kind: "number", cell: ({ warm }) => warm },
  { head: "Version", kind: "number", cell: ({ version }) => version },
  {
    head: "Actions",
    kind: "action",
    cell: ({ id, state }) =>
      state === "online" && (
        <ActionButton
          question={`Drain ${id}? It finishes its runs and exits, and must then be started on its own machine.`}
          action={() => post(`/api/runners/${encodeURIComponent(id)}/drain`)}
        >
          Drain
        </ActionButton>
      ),
  },
];

export function RunnersPage(): VNode {
  return (
    <Page title="Runners">
      <Await loaded={useLoad(() => client.listRunners(), [])}>
        {(runners) =>
          runners.length > 0 ? (
            <Table label="Runners" columns={COLUMNS} rows={runners} />
          ) : (
            <Empty title="No runner is connected">
              On a machine with Docker, set <code>SALLYPORT_URL</code> and <code>SALLYPORT_RUNNER_TOKEN</code>, then run{" "}
              <code>sallyport runner</code>.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
