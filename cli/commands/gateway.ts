import type { Command } from "commander";
import { portOption, subcommand, type CommonOptions } from "./define.ts";

export function addGateway(program: Command): void {
  subcommand(program, "gateway", "Run a gateway alone, on 127.0.0.1", ["gateway", "gateway --port 9000 --json"])
    .addOption(portOption())
    .action(async (options: CommonOptions & { port: number }) => {
      const { serve } = await import("../serve/serve.ts");
      await serve(options, { port: options.port, runner: false });
    });
}
