import { listSecrets, referenceTo } from "./secrets.ts";

const USAGE = `Usage: sallyport-secrets list       the names of this agent's secrets, and where each works
       sallyport-secrets ref NAME   the placeholder to send in place of a secret
`;

function output([command, ...names]: string[]): string {
  if (command === "--help" || command === "-h") return USAGE;
  if (command === "list" && names.length === 0) return listSecrets();
  if (command === "ref" && names.length === 1) return `${referenceTo(names.join())}\n`;
  throw new Error(USAGE.trimEnd());
}

try {
  process.stdout.write(output(process.argv.slice(2)));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
