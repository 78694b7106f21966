import type { Command } from "commander";
import { SallyportClient } from "#client/client.ts";
import { clientConnection } from "../project/connection.ts";
import { consoleLink, describeLink } from "../project/console-link.ts";
import { openProject } from "../project/project.ts";
import { answer, print } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

async function printLink(options: CommonOptions): Promise<void> {
  const gateway = clientConnection(openProject(options));
  const link = await consoleLink(new SallyportClient(gateway), gateway.url);
  answer(options, link, () => print(describeLink(link)));
}

export function addConsole(program: Command): void {
  subcommand(program, "console", "Print a one-time link that signs in to the console", ["console"]).action(printLink);
}
