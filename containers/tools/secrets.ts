/** What an agent may know of its secrets: names, uses and placeholders. No value is read, not even an exposed one. */
import { placeholderFor, type SecretListing, SECRETS_VARIABLE } from "#protocol/secrets.ts";

function listings(): SecretListing[] {
  return JSON.parse(process.env[SECRETS_VARIABLE] ?? "[]") as SecretListing[];
}

/** A line for each secret: its name, a tab, and where it works. */
export function listSecrets(): string {
  return listings()
    .map(({ name, use }) => `${name}\t${use}\n`)
    .join("");
}

export function referenceTo(name: string): string {
  const secret = listings().find((listing) => listing.name === name);
  if (!secret)
    throw new Error(`This agent has no secret named ${name}. \`sallyport-secrets list\` shows those it has.`);
  if (secret.exposed) throw new Error(`${name} has no placeholder: ${secret.use}.`);
  return placeholderFor(name);
}
