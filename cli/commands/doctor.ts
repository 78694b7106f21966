import type { Command } from "commander";
import type { Check } from "#protocol/diagnostics.ts";
import { EXIT } from "../terminal/failure.ts";
import { answer, oneLine, print } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

function describe({ status, subject, message, fix }: Check): string {
  return `${status.padEnd(8)}${oneLine(`${subject}: ${message}`)}${fix ? `\n        fix: ${oneLine(fix)}` : ""}`;
}

async function doctor(options: CommonOptions): Promise<void> {
  const { examine } = await import("../doctor/doctor.ts");
  const checks = await examine(options);
  const count = (status: Check["status"]): number => checks.filter((check) => check.status === status).length;
  answer(options, { ok: count("error") === 0, checks }, () => {
    print(`${checks.map(describe).join("\n")}\n\nErrors: ${count("error")}. Warnings: ${count("warning")}.`);
  });
  if (count("error") > 0) process.exitCode = EXIT.failed;
}

export function addDoctor(program: Command): void {
  subcommand(program, "doctor", "Find what is wrong, and say how to fix it", ["doctor", "doctor --json"]).action(
    doctor,
  );
}
