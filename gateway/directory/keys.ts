/** The deployment's own keys. They are made on first use, so there is nothing for an operator to set. */
import { exportJWK, generateKeyPair, type JWK } from "jose";
import { randomHex } from "../crypto.ts";
import { records, type Database } from "../durable/database.ts";

export interface DeploymentKeys {
  /** Signs links, upload ids and attempt tokens. */
  hmac: string;
  /** The private Ed25519 key that signs receipts. */
  receipts: JWK;
}

export async function deploymentKeys(db: Database): Promise<DeploymentKeys> {
  const [stored] = records<DeploymentKeys>(db, "SELECT record FROM keys");
  if (stored) return stored;
  const { privateKey } = await generateKeyPair("Ed25519", { extractable: true });
  const made: DeploymentKeys = { hmac: randomHex(32), receipts: await exportJWK(privateKey) };
  // Another call may have stored its keys during the await, and the first must win.
  db.run("INSERT INTO keys SELECT ? WHERE NOT EXISTS (SELECT 1 FROM keys)", JSON.stringify(made));
  return deploymentKeys(db);
}
