import { InvalidArgumentError, type Command } from "commander";
import type { CreatedToken, TokenInfo, TokenRequest } from "#protocol/directory.ts";
import { SallyportError } from "#protocol/errors.ts";
import { connect } from "../project/connection.ts";
import { answer, note, print, printTable } from "../terminal/output.ts";
import { repeated, subcommand, type CommonOptions } from "./define.ts";

interface CreateOptions extends CommonOptions {
  pool?: string;
  name?: string;
  agent?: string[];
  expires?: number;
}

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

function milliseconds(text: string): number {
  const [, amount, unit = ""] = /^([1-9]\d*)([smhd])$/.exec(text) ?? [];
  if (!UNIT_MS[unit]) throw new InvalidArgumentError("Give a number and one of s, m, h or d, such as 30d.");
  return Number(amount) * UNIT_MS[unit];
}

function holder({ identity, pool }: TokenInfo): string {
  return identity ?? `runners of ${pool}`;
}

async function create(identity: string | undefined, options: CreateOptions): Promise<void> {
  const { pool, name, agent: agents, expires: expires_in_ms } = options;
  if ((identity === undefined) === (pool === undefined)) {
    throw new SallyportError("invalid_request", "Name an identity, or give --pool for a runner's token, but not both.");
  }
  const json: TokenRequest = { identity, pool, name, agents, expires_in_ms };
  const created = await connect(options).request<CreatedToken>("POST", "/api/tokens", { json });
  answer(options, created, () => {
    note(`Made ${created.id} for ${holder(created)}. It is shown only this once:`);
    print(created.token);
  });
}

async function list(options: CommonOptions): Promise<void> {
  const { tokens } = await connect(options).request<{ tokens: TokenInfo[] }>("GET", "/api/tokens");
  const rows = tokens.map((each) => [each.id, holder(each), each.name, each.agents?.join(", "), each.expires_at]);
  const none = "No tokens have been created.";
  answer(options, { tokens }, () => printTable(["id", "for", "name", "only agents", "expires"], rows, none));
}

async function revoke(id: string, options: CommonOptions): Promise<void> {
  const revoked = await connect(options).request<TokenInfo>("DELETE", `/api/tokens/${encodeURIComponent(id)}`);
  answer(options, revoked, () => print(`Revoked ${revoked.id}. It stops working within 5 seconds.`));
}

export function addTokens(program: Command): void {
  const tokens = program.command("tokens").description("Create, list and revoke tokens");
  subcommand(tokens, "create [identity]", "Make a token for a person or program, or for runners", [
    "tokens create ada --expires 30d",
    'tokens create ci --agent reviewer --name "pull requests"',
    "tokens create --pool default",
  ])
    .option("--pool <pool>", "make a runner's token, good for this pool alone")
    .option("--agent <id>", "limit it to this agent; may be repeated", repeated)
    .option("--expires <time>", "let it expire after a time such as 12h or 30d", milliseconds)
    .option("--name <text>", "a note of what it is for")
    .action(create);
  subcommand(tokens, "list", "List the tokens that were created", ["tokens list"]).action(list);
  subcommand(tokens, "revoke <id>", "Revoke a token, by the id that `list` shows", ["tokens revoke ID"]).action(revoke);
}
