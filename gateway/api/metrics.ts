/** Prometheus' text format. The values come from the objects, since no isolate sees every request. */
import { z } from "@hono/zod-openapi";
import type { RunnerInfo } from "#protocol/link.ts";
import { ledgerOf } from "../ledger/stub.ts";
import type { RunTotals, Totals } from "../ledger/spend.ts";
import type { Backlog } from "../pool/queue.ts";
import { poolOf } from "../pool/stub.ts";
import { operatorOnly } from "./auth.ts";
import { addRoute, router } from "./router.ts";
import { poolNames } from "./runners.ts";

type Sample = [labels: Record<string, string>, value: number];

interface PoolState extends Backlog {
  pool: string;
  runners: RunnerInfo[];
}

const ENDINGS = ["succeeded", "failed", "cancelled"] as const;

function family(name: string, help: string, samples: Sample[]): string {
  const lines = samples.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`);
    return `sallyport_${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
  });
  const type = name.endsWith("_total") ? "counter" : "gauge";
  return `# HELP sallyport_${name} ${help}\n# TYPE sallyport_${name} ${type}\n${lines.join("")}`;
}

function sum<Item>(items: Item[], amount: (item: Item) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}

/** Every series starts at zero, or else `increase` would miss an agent's first failure. */
function runFamilies(agents: string[], { runs, waitingRuns, failedDeliveries }: Totals): string[] {
  const byAgent = Map.groupBy(runs, ({ agent }) => agent);
  const perAgent = (amount: (row: RunTotals) => number, labels = {}): Sample[] =>
    agents.map((agent) => [{ agent, ...labels }, sum(byAgent.get(agent) ?? [], amount)]);
  const ended = ENDINGS.flatMap((status) => perAgent((row) => (row.status === status ? row.runs : 0), { status }));
  const tokens = (["input", "output"] as const).flatMap((kind) => perAgent((row) => row[`${kind}_tokens`], { kind }));
  const seconds = perAgent((row) => row.run_ms / 1000);
  const cost = perAgent((row) => row.cost_usd);
  return [
    family("runs_total", "Runs that have ended.", ended),
    family("run_seconds_total", "Time that ended runs took.", seconds),
    family("tokens_total", "Tokens that ended runs reported.", tokens),
    family("cost_usd_total", "Cost of ended runs, reported or estimated.", cost),
    family("waiting_runs", "Runs that wait for an approval.", [[{}, waitingRuns]]),
    family("failed_deliveries", "Failed deliveries that have not been replayed.", [[{}, failedDeliveries]]),
  ];
}

function takesJobs({ state, problem, silent }: RunnerInfo): boolean {
  return state === "online" && problem === undefined && !silent;
}

/** A draining runner finishes its jobs by itself, and they must not call back the runner that is being taken away. */
function demandOf({ jobs, runners }: PoolState): number {
  return jobs + sum(runners, ({ state, active }) => (state === "draining" ? 0 : active));
}

const POOL_GAUGES: [name: string, help: string, value: (pool: PoolState) => number][] = [
  ["runners", "Connected runners.", ({ runners }) => runners.length],
  ["slots", "Slots of runners that take jobs.", ({ runners }) => sum(runners.filter(takesJobs), (r) => r.concurrency)],
  ["active_jobs", "Jobs that runners hold.", ({ runners }) => sum(runners, ({ active }) => active)],
  ["warm_containers", "Containers that wait for a job.", ({ runners }) => sum(runners, ({ warm }) => warm)],
  ["queued_jobs", "Jobs that wait for a runner.", ({ jobs }) => jobs],
  ["wanted_slots", "Queued jobs, and those of runners that are not draining. Scale runners by it.", demandOf],
  ["queue_wait_seconds", "How long the oldest queued job has waited.", ({ longestWaitMs }) => longestWaitMs / 1000],
];

function poolFamilies(pools: PoolState[]): string[] {
  return POOL_GAUGES.map(([name, help, value]) => {
    const samples = pools.map((state): Sample => [{ pool: state.pool }, value(state)]);
    return family(name, help, samples);
  });
}

export const metricRoutes = router();

addRoute(metricRoutes, "get", "/api/metrics", {
  summary: "Read metrics, for Prometheus",
  middleware: operatorOnly,
  responses: { 200: { description: "The metrics", content: { "text/plain": { schema: z.string() } } } },
  async handler(c) {
    const stateOf = async (pool: string): Promise<PoolState> => {
      const [runners, backlog] = await Promise.all([poolOf(c.env, pool).runners(), poolOf(c.env, pool).backlog()]);
      return { pool, runners, ...backlog };
    };
    const [totals, pools] = await Promise.all([ledgerOf(c.env).totals(), Promise.all(poolNames(c).map(stateOf))]);
    const agents = c.get("deployment").config.agents.map(({ id }) => id);
    const text = [...runFamilies(agents, totals), ...poolFamilies(pools)].join("");
    return c.text(text, 200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" });
  },
});
