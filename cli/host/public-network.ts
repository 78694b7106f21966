/** The way out to HTTP agents. workerd checks each address as it dials it, so no answer to a lookup can mislead it. */
import { getCACertificates } from "node:tls";
import { AZURE_WIRE_SERVER } from "#protocol/addresses.ts";

interface Network {
  allow: string[];
  deny: string[];
  tlsOptions: { trustBrowserCas: boolean; trustedCertificates: string[] };
}

export function publicNetwork(): Network {
  return {
    allow: ["public"],
    deny: [`${AZURE_WIRE_SERVER}/32`],
    tlsOptions: { trustBrowserCas: true, trustedCertificates: getCACertificates("extra") },
  };
}
