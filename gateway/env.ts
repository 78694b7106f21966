export interface Env {
  CONVERSATION: DurableObjectNamespace;
  POOL: DurableObjectNamespace;
  DIRECTORY: DurableObjectNamespace;
  LEDGER: DurableObjectNamespace;
  /** Read and deleted through artifacts/bucket.ts. */
  FILES: R2Bucket;
  /** The host's own folder for large files. Absent on Cloudflare. */
  SALLYPORT_DISK_WRITER?: Fetcher;
  SALLYPORT_DISK_READER?: Fetcher;
  /** Reaches public addresses alone. Absent on Cloudflare, where the same is true of `fetch`. */
  SALLYPORT_PUBLIC_NETWORK?: Fetcher;
  /** Secrets, under the names that config gives. */
  [name: string]: unknown;
}

export function secretsOf(env: Env): Secrets {
  return (name) => {
    const value = name && env[name];
    return (typeof value === "string" && value.trim()) || undefined;
  };
}

/** Reads a secret by the name that config gives. An empty one, or one that config does not name, counts as unset. */
export type Secrets = (name: string | undefined) => string | undefined;
