import type { Command } from "commander";
import type { FailedDeliveryList } from "#protocol/delivery.ts";
import { connect } from "../project/connection.ts";
import { answer, print, printTable } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";
import { noteNextPage, paged, type PageOptions } from "./paging.ts";

async function list({ limit, cursor, ...options }: CommonOptions & PageOptions): Promise<void> {
  const query = { limit, cursor };
  const page = await connect(options).request<FailedDeliveryList>("GET", "/api/deliveries", { query });
  answer(options, page, () => {
    const rows = page.deliveries.map(({ id, state, to, at, reason }) => [id, state, to, at, reason]);
    printTable(["id", "state", "to", "at", "reason"], rows, "No delivery has failed.");
    noteNextPage(page);
  });
}

async function replay(id: string, options: CommonOptions): Promise<void> {
  const result = await connect(options).request("POST", `/api/deliveries/${encodeURIComponent(id)}/replay`);
  answer(options, result, () => print("It is being sent again."));
}

export function addDeliveries(program: Command): void {
  const deliveries = program.command("deliveries").description("List and resend replies that did not arrive");
  paged(subcommand(deliveries, "list", "List failed and doubtful deliveries", ["deliveries list"])).action(list);
  subcommand(deliveries, "replay <id>", "Send one again. An `unknown` one may then arrive twice", [
    "deliveries replay ID",
  ]).action(replay);
}
