/** The ways in which a broker proves itself to its upstream. */
import { AwsV4Signer } from "aws4fetch";
import type { BrokerConfig } from "#protocol/config/egress.ts";
import type { Env } from "../host-proxy.ts";
import type { RequestHead } from "../http-client.ts";
import type { CodexLogins } from "./codex-login.ts";

/** Anthropic takes a subscription's token only from requests that name this beta. */
const CLAUDE_LOGIN_BETA = "oauth-2025-04-20";

/** A shorter key is a stand-in for a server that needs none, and an ordinary word in a model's answer. */
export const MIN_KEY_LENGTH = 8;

export const bearerOf = (key: string): string => `Bearer ${key.replace(/^bearer +/i, "")}`;

/** Git hosts take a token as the password, most of them with any user. */
export function basicCredentials(key: string): string {
  return Buffer.from(key.includes(":") ? key : `x-access-token:${key}`).toString("base64");
}

export interface Proof {
  headers: Record<string, string>;
  /** Values that a response must not echo, beyond the credentials' own. */
  values?: string[];
}

export interface Credentials {
  /** The runner's variables that must be set. */
  variables: string[];
  values: string[];
  /** The request is read whole before it is sent, to be signed or sent twice. */
  needsBody?: boolean;
  prove(head: RequestHead, body: Buffer | undefined): Proof | Promise<Proof>;
  /** Replaces a proof that was refused. */
  renew?(refused: Proof): Promise<Proof>;
}

function awsCredentials({ url, region }: BrokerConfig, env: Env): Credentials {
  const accessKeyId = env.AWS_ACCESS_KEY_ID?.trim() ?? "";
  const secretAccessKey = env.AWS_SECRET_ACCESS_KEY?.trim() ?? "";
  const sessionToken = env.AWS_SESSION_TOKEN?.trim() ?? "";
  const cache = new Map<string, ArrayBuffer>();
  return {
    variables: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    values: [accessKeyId, secretAccessKey, sessionToken],
    needsBody: true,
    async prove({ method, path }, body) {
      const target = { method, url: new URL(url).origin + path, body: body as Uint8Array<ArrayBuffer> | undefined };
      const keys = { accessKeyId, secretAccessKey, sessionToken, cache };
      const { headers } = await new AwsV4Signer({ ...target, ...keys, service: "bedrock", region }).sign();
      return { headers: Object.fromEntries(headers) };
    },
  };
}

export function credentialsFor(config: BrokerConfig, env: Env, logins: CodexLogins): Credentials {
  const { header, from_env: variable } = config;
  if (config.auth === "aws") return awsCredentials(config, env);
  if (config.auth === "none" || !variable) return { variables: [], values: [], prove: () => ({ headers: {} }) };
  const key = env[variable]?.trim() ?? "";
  const keyed = (headersFor: (head: RequestHead) => Proof["headers"]): Credentials => ({
    variables: [variable],
    values: [key],
    prove: (head) => ({ headers: headersFor(head) }),
  });
  const authorization = bearerOf(key);

  switch (config.auth ?? (header === "authorization" ? "bearer" : "plain")) {
    case "plain":
      return keyed(() => ({ [header]: key }));
    case "bearer":
      return keyed(() => ({ authorization }));
    case "basic": {
      const encoded = basicCredentials(key);
      return { ...keyed(() => ({ authorization: `Basic ${encoded}` })), values: [key, encoded] };
    }
    case "claude-login":
      return keyed(({ headers }) => {
        const betas = String(headers["anthropic-beta"] ?? "").match(/[^\s,]+/g) ?? [];
        return { authorization, "anthropic-beta": [...new Set([...betas, CLAUDE_LOGIN_BETA])].join(",") };
      });
    case "codex-login": {
      const prove = (refused?: Proof): Promise<Proof> =>
        logins.proof(key, config.token_url, refused?.headers.authorization);
      return { variables: [variable], values: [], needsBody: true, prove: () => prove(), renew: prove };
    }
  }
}
