/** The platforms' signature schemes. Each covers the raw bytes, and fails if its key is unset. */
import { hex } from "../crypto.ts";
import { sameSecret } from "./webhook.ts";

const MAX_AGE_SECONDS = 300;

const encoder = new TextEncoder();

async function hmac(hash: string, secret: string, ...parts: (string | Uint8Array)[]): Promise<Uint8Array> {
  const key = await crypto.subtle.importKey("raw", encoder.encode(secret), { name: "HMAC", hash }, false, ["sign"]);
  return new Uint8Array(await crypto.subtle.sign("HMAC", key, await new Blob(parts).arrayBuffer()));
}

function fromHex(text: string | null | undefined, length: number): Uint8Array | undefined {
  if (text?.length !== 2 * length || /[^0-9a-f]/i.test(text)) return undefined;
  return Uint8Array.fromHex(text);
}

function isFresh(timestamp: string, now: number): boolean {
  return Math.abs(now / 1000 - Number(timestamp)) <= MAX_AGE_SECONDS;
}

export async function hubSignature(secret: string, body: string | Uint8Array): Promise<string> {
  return `sha256=${hex(await hmac("SHA-256", secret, body))}`;
}

/** GitHub and WhatsApp. */
export async function verifyHub(headers: Headers, body: Uint8Array, secret: string | undefined): Promise<boolean> {
  if (!secret) return false;
  return sameSecret(headers.get("x-hub-signature-256"), await hubSignature(secret, body));
}

export async function verifySlack(
  headers: Headers,
  body: Uint8Array,
  secret: string | undefined,
  now: number,
): Promise<boolean> {
  const timestamp = headers.get("x-slack-request-timestamp") ?? "";
  if (!secret || !isFresh(timestamp, now)) return false;
  const signature = await hmac("SHA-256", secret, `v0:${timestamp}:`, body);
  return sameSecret(headers.get("x-slack-signature"), `v0=${hex(signature)}`);
}

export async function verifyDiscord(
  headers: Headers,
  body: Uint8Array,
  publicKey: string | undefined,
  now: number,
): Promise<boolean> {
  const timestamp = headers.get("x-signature-timestamp") ?? "";
  const signature = fromHex(headers.get("x-signature-ed25519"), 64);
  const raw = fromHex(publicKey?.trim(), 32);
  if (!signature || !raw || !isFresh(timestamp, now)) return false;
  const key = await crypto.subtle.importKey("raw", raw, "Ed25519", false, ["verify"]);
  return crypto.subtle.verify("Ed25519", key, signature, await new Blob([timestamp, body]).arrayBuffer());
}

/** Twilio signs the URL, with or without its port, and then the form's fields in order. */
export async function verifyTwilio(
  headers: Headers,
  url: URL,
  form: URLSearchParams,
  token: string | undefined,
): Promise<boolean> {
  if (!token) return false;
  const pairs = [...form].sort(([a, x], [b, y]) => compare(a, b) || compare(x, y));
  const distinct = pairs.filter(([name, value], at) => name !== pairs[at - 1]?.[0] || value !== pairs[at - 1]?.[1]);
  const fields = distinct.flat().join("");
  for (const port of ["", `:${url.port || (url.protocol === "https:" ? 443 : 80)}`]) {
    const signed = `${url.protocol}//${url.hostname}${port}${url.pathname}${url.search}${url.hash}${fields}`;
    const signature = (await hmac("SHA-1", token, signed)).toBase64();
    if (await sameSecret(headers.get("x-twilio-signature"), signature)) return true;
  }
  return false;
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
