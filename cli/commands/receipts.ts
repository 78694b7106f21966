import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { z } from "zod";
import { SallyportError } from "#protocol/errors.ts";
import { receiptKeySchema, signedReceiptSchema, type SignedReceipt } from "#protocol/receipt.ts";
import { readTextFile } from "../config/text-file.ts";
import { connect } from "../project/connection.ts";
import { verifyReceipt } from "../runs/receipt.ts";
import { answer, columns, print, printJson } from "../terminal/output.ts";
import { subcommand, type CommonOptions } from "./define.ts";

/** Gives the file as it is, with any fields that the schema does not know: a signature covers those too. */
function readJson<Value>(file: string, schema: z.ZodType<Value>, madeBy: string): Value {
  try {
    const value: unknown = JSON.parse(readTextFile(file));
    schema.parse(value);
    return value as Value;
  } catch (error) {
    if (error instanceof SallyportError) throw error;
    const fault = existsSync(file) ? `${file} is not what \`sallyport ${madeBy}\` prints.` : `There is no ${file}.`;
    throw new SallyportError("invalid_request", fault);
  }
}

async function verify(source: string, options: CommonOptions & { key?: string }): Promise<void> {
  const signed: SignedReceipt =
    existsSync(source) || source.endsWith(".json")
      ? readJson(source, signedReceiptSchema, "runs receipt")
      : await connect(options).getReceipt(source);
  const key = options.key ? readJson(options.key, receiptKeySchema, "runs key") : await connect(options).receiptKey();
  const receipt = await verifyReceipt(signed, key);
  answer(options, { valid: true, receipt }, () => {
    print(
      `The signature is good: ${receipt.identity} asked ${receipt.agent}, and run ${receipt.run_id} ${receipt.status}.`,
    );
    if (receipt.artifacts.length > 0) print(columns(receipt.artifacts.map(({ sha256, name }) => [sha256, name])));
  });
}

export function addReceipts(runs: Command): void {
  subcommand(runs, "receipt <run>", "Print a run's signed receipt", ["runs receipt RUN > receipt.json"]).action(
    async (id: string, options: CommonOptions) => printJson(await connect(options).getReceipt(id)),
  );
  subcommand(runs, "key", "Print the public key that signs receipts", ["runs key > key.json"]).action(
    async (options: CommonOptions) => printJson(await connect(options).receiptKey()),
  );
  subcommand(runs, "verify <run-or-file>", "Check a receipt's signature", [
    "runs verify RUN",
    "runs verify receipt.json --key key.json",
  ])
    .option("--key <file>", "a key saved by `runs key`; with a saved receipt, no gateway is needed")
    .action(verify);
}
