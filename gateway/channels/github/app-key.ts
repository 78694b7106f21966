import { SignJWT } from "jose";
import { failure } from "../http.ts";

/** In PKCS#8, what stands before an RSA key: the version, and the algorithm `rsaEncryption`. */
const RSA_PREAMBLE = [2, 1, 0, 0x30, 13, 6, 9, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 1, 5, 0];

/** A DER element of 256 to 65,535 bytes, as every RSA key is. */
function element(tag: number, content: number[]): number[] {
  return [tag, 0x82, content.length >> 8, content.length & 0xff, ...content];
}

/** GitHub hands out PKCS#1, and WebCrypto reads only PKCS#8. Line breaks may have become `\n` in a variable. */
function importKey(pem: string): Promise<CryptoKey> {
  const der = [...Uint8Array.fromBase64(pem.replace(/-----[A-Z ]+-----|\\[nr]/g, ""))];
  const pkcs8 = pem.includes("RSA PRIVATE KEY") ? element(0x30, [...RSA_PREAMBLE, ...element(4, der)]) : der;
  return crypto.subtle.importKey(
    "pkcs8",
    new Uint8Array(pkcs8),
    { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" },
    false,
    ["sign"],
  );
}

/** Proves for some minutes that we are the app. It is dated back, in case our clock is ahead of GitHub's. */
export async function appJwt(appId: string, pem: string): Promise<string> {
  const now = Math.floor(Date.now() / 1000);
  try {
    const claims = new SignJWT({ iss: appId, iat: now - 60, exp: now + 480 });
    return await claims.setProtectedHeader({ alg: "RS256" }).sign(await importKey(pem));
  } catch {
    throw failure("the app's private key is not the text of an RSA key's .pem file");
  }
}
