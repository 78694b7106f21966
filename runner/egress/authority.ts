/** The runner's own certificate authority. Its key cannot be exported, and is gone when the process ends. */
import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";
import { isAddress } from "#protocol/hosts.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;
const MAX_CACHED_HOSTS = 256;

export interface Authority {
  certificate: string;
  issue(host: string): Promise<{ key: string; cert: string }>;
  contextFor(host: string): Promise<SecureContext>;
}

export async function createAuthority(name = "Sallyport runner"): Promise<Authority> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, false, ["sign", "verify"]);
  const leafKeys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const key = KeyObject.from(leafKeys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  const common = {
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 3650 * DAY_MS),
    signingAlgorithm: ALGORITHM,
  };
  // Strict verifiers, such as Python's, insist on the key usages and both key identifiers.
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: `CN=${name}`,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });

  const issue: Authority["issue"] = async (host) => {
    const leaf = await x509.X509CertificateGenerator.create({
      ...common,
      subject: `O=${name}`,
      issuer: root.subject,
      publicKey: leafKeys.publicKey,
      signingKey: keys.privateKey,
      extensions: [
        new x509.SubjectAlternativeNameExtension([{ type: isAddress(host) ? "ip" : "dns", value: host }]),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return { key, cert: leaf.toString("pem") };
  };

  const contexts = new Map<string, Promise<SecureContext>>();
  const contextFor: Authority["contextFor"] = (host) => {
    if (contexts.size > MAX_CACHED_HOSTS) contexts.clear();
    const context = contexts.get(host) ?? issue(host).then(createSecureContext);
    contexts.set(host, context);
    return context;
  };

  return { certificate: root.toString("pem"), issue, contextFor };
}
