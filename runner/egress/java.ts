/** Java reads no proxy variables, no PEM bundle and not HOME, so it is told the same things in its own terms. */
import { createHash } from "node:crypto";

/** The path of the trust store, where the container has one. */
export const TRUST_STORE_VARIABLE = "SALLYPORT_JAVA_TRUST_STORE";

const JKS_MAGIC = 0xfe_ed_fe_ed;
const JKS_VERSION = 2;
const TRUSTED_CERTIFICATE = 2;
/** Java's usual password. It guards only a checksum. */
const PASSWORD = "changeit";

function number(value: number, bytes: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

const sized = (bytes: Buffer, lengthBytes: number): Buffer => Buffer.concat([number(bytes.length, lengthBytes), bytes]);

/** PEM certificates in the JKS format, which every Java reads with no password. */
export function trustStore(certificates: readonly string[]): Buffer {
  const entries = certificates.flatMap((pem, at) => [
    number(TRUSTED_CERTIFICATE, 4),
    sized(Buffer.from(`authority-${at}`), 2),
    Buffer.alloc(8), // When it was added.
    sized(Buffer.from("X.509"), 2),
    sized(Buffer.from(pem.replace(/-----[^-]+-----/g, ""), "base64"), 4),
  ]);
  const body = Buffer.concat([
    number(JKS_MAGIC, 4),
    number(JKS_VERSION, 4),
    number(certificates.length, 4),
    ...entries,
  ]);
  const checksum = createHash("sha1").update(Buffer.from(PASSWORD, "utf16le").swap16()).update("Mighty Aphrodite");
  return Buffer.concat([body, checksum.update(body).digest()]);
}

/** An entry of NO_PROXY as a pattern of http.nonProxyHosts. */
function nonProxyHost(entry: string): string {
  if (entry === "127.0.0.0/8") return "127.*";
  if (entry === "::1") return "[::1]";
  return entry.replace(/^\./, "*.");
}

/**
 * Takes a container's whole environment, and adds what Java needs to JAVA_TOOL_OPTIONS, which every JVM reads. Options
 * that the image or the agent put there come last, and so win.
 */
export function withJavaOptions<Env extends Record<string, string>>(env: Env): Env {
  const [http, https] = [URL.parse(env.HTTP_PROXY ?? ""), URL.parse(env.HTTPS_PROXY ?? "")];
  const properties = {
    "user.home": env.HOME,
    "http.proxyHost": http?.hostname,
    "http.proxyPort": http?.port,
    "https.proxyHost": https?.hostname,
    "https.proxyPort": https?.port,
    "http.nonProxyHosts": env.NO_PROXY?.match(/[^\s,]+/g)
      ?.map(nonProxyHost)
      .join("|"),
    "javax.net.ssl.trustStore": env[TRUST_STORE_VARIABLE],
    // Without this, Maven 3.9 ignores the proxy properties.
    "aether.connector.http.useSystemProperties": "true",
  };
  const options = Object.entries(properties).flatMap(([name, value]) =>
    value ? [`-D${name}=${/[\s']/.test(value) ? `"${value}"` : value}`] : [],
  );
  return { ...env, JAVA_TOOL_OPTIONS: [...options, env.JAVA_TOOL_OPTIONS ?? ""].join(" ").trim() };
}
