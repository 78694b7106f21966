/** Registered A2A agents. They join the config's agents, after them, and give way to one of the same name. */
import { compactDecrypt, CompactEncrypt } from "jose";
import { gatewayPartOfAgent } from "#protocol/config/agent.ts";
import type { GatewayConfig } from "#protocol/config/config.ts";
import { a2aAgentSchema } from "#protocol/config/http-agent.ts";
import { SallyportError } from "#protocol/errors.ts";
import { isCalled } from "#protocol/policy/routing.ts";
import type { RemoteAgent } from "#protocol/remote-agents.ts";
import { sha256Hex } from "../crypto.ts";
import { records, type Database } from "../durable/database.ts";
import type { Secrets } from "../env.ts";
import { configInForce } from "./configs.ts";

const MAX_REMOTE_AGENTS = 100;

export interface StoredRemoteAgent {
  agent: RemoteAgent;
  /** The name is new for each registration, so a run that began under an earlier one cannot send the key elsewhere. */
  key?: { name: string; value?: string };
}

/** The key that encrypts agents' keys. It comes from the admin token, so it is in no copy of the database. */
export async function storageKey(secrets: Secrets): Promise<Uint8Array | undefined> {
  const token = secrets("SALLYPORT_ADMIN_TOKEN");
  return token === undefined ? undefined : Uint8Array.fromHex(await sha256Hex(`registered agents' keys\n${token}`));
}

export function encryptKey(value: string, secret: Uint8Array | undefined): Promise<string> {
  if (!secret)
    throw new SallyportError("invalid_request", "A gateway with no SALLYPORT_ADMIN_TOKEN cannot keep a key.");
  return new CompactEncrypt(new TextEncoder().encode(value))
    .setProtectedHeader({ alg: "dir", enc: "A256GCM" })
    .encrypt(secret);
}

/** Format 1 kept each key in its agent's record. */
export async function encryptPlainKeys(db: Database, secret: Uint8Array): Promise<void> {
  const plain = "record ->> '$.key.value'";
  for (const { value } of db.all<{ value: string }>(
    `SELECT ${plain} AS value FROM remote_agents WHERE ${plain} NOT NULL`,
  )) {
    const update = `UPDATE remote_agents SET record = json_remove(record, '$.key.value'), encrypted_key = ? WHERE ${plain} = ?`;
    db.run(update, await encryptKey(value, secret), value);
  }
}

/** A key that was encrypted under another admin token has its name and no value. */
export function allRemoteAgents(db: Database, secret: Uint8Array | undefined): Promise<StoredRemoteAgent[]> {
  const rows = db.all<{ record: string; encrypted_key: string | null }>("SELECT * FROM remote_agents ORDER BY id");
  return Promise.all(
    rows.map(async ({ record, encrypted_key }) => {
      const { agent, key } = JSON.parse(record) as StoredRemoteAgent;
      const opened = encrypted_key && secret && (await compactDecrypt(encrypted_key, secret).catch(() => undefined));
      return { agent, key: key && opened ? { ...key, value: new TextDecoder().decode(opened.plaintext) } : key };
    }),
  );
}

export function storeRemoteAgent(db: Database, { agent, key }: StoredRemoteAgent, encryptedKey: string | null): void {
  const { id } = agent;
  if (configInForce(db).config.agents.some((other) => isCalled(other, id))) {
    throw new SallyportError("conflict", `The config already has an agent called ${id}.`);
  }
  if (db.first("SELECT 1 FROM remote_agents WHERE id != ? LIMIT 1 OFFSET ?", id, MAX_REMOTE_AGENTS - 1)) {
    throw new SallyportError("conflict", `There are already ${MAX_REMOTE_AGENTS} registered agents.`);
  }
  const record = JSON.stringify({ agent, key: key && { name: key.name } });
  db.run("INSERT OR REPLACE INTO remote_agents VALUES (?, ?, ?)", id, record, encryptedKey);
}

export function deleteRemoteAgent(db: Database, id: string): RemoteAgent {
  const [stored] = records<StoredRemoteAgent>(db, "DELETE FROM remote_agents WHERE id = ? RETURNING record", id);
  if (!stored)
    throw new SallyportError(
      "not_found",
      `No agent is registered as ${id}.`,
      "An agent in the config is removed there.",
    );
  return stored.agent;
}

export function withRemoteAgents(config: GatewayConfig, stored: StoredRemoteAgent[]): GatewayConfig {
  const added = stored
    .filter(({ agent: { id } }) => !config.agents.some((agent) => isCalled(agent, id)))
    .map(({ agent, key }) =>
      gatewayPartOfAgent(a2aAgentSchema.strip().parse({ ...agent, kind: "a2a", api_key_env: key?.name })),
    );
  return { ...config, agents: [...config.agents, ...added] };
}
