import type { VNode } from "preact";
import type { SpendRow } from "#protocol/ledger.ts";
import { get } from "../api.ts";
import { count, dollars } from "../format.ts";
import { useLoadOnce } from "../load.ts";
import { Chart, SERIES } from "../parts/chart.tsx";
import { Choice } from "../parts/choice.tsx";
import { Await, Empty, Page } from "../parts/page.tsx";
import { Table, type Column } from "../parts/table.tsx";
import { go, href, type PageProps, type Route } from "../route.ts";

interface Measure {
  name: string;
  of: (row: SpendRow) => number;
  show: (value: number) => string;
}

const COST: Measure = { name: "Cost", of: (row) => row.cost_usd, show: dollars };
const RUNS: Measure = { name: "Runs", of: (row) => row.runs, show: count };
const MEASURES: Measure[] = [
  COST,
  { name: "Tokens", of: (row) => row.input_tokens + row.output_tokens, show: count },
  { name: "Run minutes", of: (row) => row.run_ms / 60_000, show: count },
  RUNS,
];

const PERIODS = ["7", "30", "90"];

interface Group {
  id: string;
  rows: SpendRow[];
}

function total(rows: SpendRow[], measure: Measure): number {
  return rows.reduce((sum, row) => sum + measure.of(row), 0);
}

/** Oldest first, in UTC as the ledger counts them. */
function lastDays(length: number): string[] {
  return Array.from({ length }, (_, index) =>
    new Date(Date.now() - (length - 1 - index) * 86_400_000).toISOString().slice(0, 10),
  );
}

function Report({ rows, days, query }: { rows: SpendRow[]; days: string[]; query: Route["query"] }): VNode {
  const by = query.by === "identity" ? "identity" : "agent";
  // Agents with no model cost nothing, and an empty chart would say little.
  const measure = MEASURES.find(({ name }) => name === query.measure) ?? (total(rows, COST) > 0 ? COST : RUNS);
  const groups = [...Map.groupBy(rows, (row) => row[by])]
    .map(([id, rows]) => ({ id, rows }))
    .sort((a, b) => total(b.rows, measure) - total(a.rows, measure));
  const others = { id: "all others", rows: groups.slice(SERIES - 1).flatMap((group) => group.rows) };
  const series = (groups.length > SERIES ? [...groups.slice(0, SERIES - 1), others] : groups).map((group) => {
    const byDay = Map.groupBy(group.rows, (row) => row.day);
    return { name: group.id, values: days.map((day) => total(byDay.get(day) ?? [], measure)) };
  });
  const columns: Column<Group>[] = [
    { head: by === "agent" ? "Agent" : "Identity", kind: "wide", cell: ({ id }) => <strong>{id}</strong> },
    ...MEASURES.map((each): Column<Group> => ({
      head: each.name,
      kind: "number",
      cell: (group) => each.show(total(group.rows, each)),
    })),
  ];
  return (
    <>
      <div class="panel">
        <nav class="totals" aria-label="Measure">
          {MEASURES.map((each) => (
            <a key={each.name} href={href("spend", { ...query, measure: each.name })} aria-current={each === measure}>
              {each.name} <strong>{each.show(total(rows, each))}</strong>
            </a>
          ))}
        </nav>
        <Chart label={`${measure.name} by day, in UTC`} days={days} series={series} show={measure.show} />
      </div>
      <Table label={`Totals by ${by}`} columns={columns} rows={groups} />
    </>
  );
}

export function SpendPage({ me, query }: PageProps): VNode {
  const days = PERIODS.find((period) => period === query.days) ?? "30";
  const loaded = useLoadOnce(() => get<{ spend: SpendRow[] }>("/api/spend", { days }), [days]);
  const tools = (
    <>
      {me.role === "operator" && (
        <Choice
          label="Group"
          value={query.by ?? "agent"}
          options={["agent", "identity"].map((by) => [by, `By ${by}`])}
          onChange={(by) => go("spend", { ...query, by })}
        />
      )}
      <Choice
        label="Period"
        value={days}
        options={PERIODS.map((period) => [period, `Last ${period} days`])}
        onChange={(period) => go("spend", { ...query, days: period })}
      />
    </>
  );
  return (
    <Page title="Spend" tools={tools}>
      <Await loaded={loaded}>
        {({ spend }) =>
          spend.length > 0 ? (
            <Report rows={spend} days={lastDays(Number(days))} query={query} />
          ) : (
            <Empty title="Nothing was spent in this period">
              A run is counted once it ends. <a href={href("chat")}>Try an agent</a>, and cap the bill with{" "}
              <code>[[budgets]]</code>.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
