import type { Command } from "commander";
import { secretNames } from "#protocol/config/config.ts";
import { doubtsAbout } from "../config/doubts.ts";
import { refuseLoops } from "../config/endpoints.ts";
import { gatewayUrl } from "../project/connection.ts";
import { configJsonSchema } from "../config/json-schema.ts";
import { loadConfig, openProject } from "../project/project.ts";
import { answer, note, print, printJson } from "../terminal/output.ts";
import { addConfigVersions } from "./config-versions.ts";
import { subcommand, type CommonOptions } from "./define.ts";
import { addExplain } from "./explain.ts";

function check(options: CommonOptions): void {
  const project = openProject(options);
  const config = loadConfig(project, { localFiles: true });
  refuseLoops(project.configFile, config, gatewayUrl(project));
  // Only a warning: the gateway's secrets and the runner's are often on different machines.
  const unset = secretNames(config).filter((name) => !project.env[name]);
  const warnings = [
    ...doubtsAbout(config),
    ...unset.map((name) => `${name} is not set here. Add it to .env, or to the environment.`),
  ];
  answer(options, { ok: true, warnings, config }, () => {
    print(`${options.config} is valid.`);
    for (const section of ["agents", "identities", "channels"] as const) {
      print(`  ${section}: ${config[section].map((each) => each.id).join(", ") || "none"}`);
    }
    for (const warning of warnings) note(`warning: ${warning}`);
  });
}

export function addConfig(program: Command): void {
  const config = program.command("config").description("Check the config, and manage the gateway's copy");
  subcommand(config, "check", "Find every mistake in the config", ["config check", "config check --json"]).action(
    check,
  );
  addConfigVersions(config);
  addExplain(config);
  subcommand(config, "schema", "Print the config's JSON Schema", ["config schema > sallyport.schema.json"]).action(() =>
    printJson(configJsonSchema()),
  );
}
