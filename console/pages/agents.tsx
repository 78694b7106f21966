import type { VNode } from "preact";
import type { AgentInfo, AgentList } from "#protocol/diagnostics.ts";
import { ERRORS } from "#protocol/errors.ts";
import { get } from "../api.ts";
import { words } from "../format.ts";
import { useLoad } from "../load.ts";
import { State } from "../parts/labels.tsx";
import { Await, Empty, Message, Page } from "../parts/page.tsx";
import { Table, type Column } from "../parts/table.tsx";
import { href } from "../route.ts";

export function loadAgents(): Promise<AgentList> {
  return get("/api/agents");
}

export function NoAgents(): VNode {
  return (
    <Empty title="You have no agents">
      An operator adds <code>[[agents]]</code> to <code>sallyport.toml</code>, with a <code>[[routing]]</code> rule that
      matches you, and runs <code>sallyport config push</code>.
    </Empty>
  );
}

function About({ description, detail, state, capabilities, model }: AgentInfo): VNode {
  const trouble = state === "no_runner" ? `${detail ?? ""} ${ERRORS.no_runner.hint}` : detail;
  const supports = capabilities.length > 0 && `Supports ${capabilities.map(words).join(", ")}`;
  return (
    <>
      {description && <p>{description}</p>}
      {trouble && (
        <p class="trouble">
          <Message text={trouble} />
        </p>
      )}
      <p class="muted">{[model, supports].filter(Boolean).join(" · ")}</p>
    </>
  );
}

const COLUMNS: Column<AgentInfo>[] = [
  { head: "Health", cell: ({ state }) => <State of={state} /> },
  { head: "Agent", cell: ({ id }) => <strong>{id}</strong> },
  { head: "Kind", cell: ({ kind }) => <code>{kind}</code> },
  { head: "About", kind: "wide", cell: (agent) => <About {...agent} /> },
  {
    head: "Actions",
    kind: "action",
    cell: ({ id }) => (
      <div class="tools">
        <a class="button" href={href("runs", { agent: id })} aria-label={`Runs of ${id}`}>
          Runs
        </a>
        <a class="button" href={href("chat", { agent: id })} aria-label={`Try ${id}`}>
          Try
        </a>
      </div>
    ),
  },
];

export function AgentsPage(): VNode {
  return (
    <Page title="Agents">
      <Await loaded={useLoad(loadAgents, [])}>
        {({ agents }) => (agents.length > 0 ? <Table label="Agents" columns={COLUMNS} rows={agents} /> : <NoAgents />)}
      </Await>
    </Page>
  );
}
