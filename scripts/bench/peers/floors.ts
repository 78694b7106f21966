/**
 * Floors: the steps that the design cannot do without, with nothing else in them. Nothing here checks a token, reads a
 * config, keeps a transcript or could recover from a crash.
 */
import assert from "node:assert/strict";
import { once } from "node:events";
import { globSync } from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { request } from "undici";
import { WebSocket } from "ws";
import { timeIn } from "./attached.ts";
import { withBareWorker } from "./bare-worker.ts";

/** The statements that make a conversation's tables, from one that a gateway with this state folder has stored. */
export function conversationTables(stateDir: string): string {
  const [file = ""] = globSync("gateway/do/*-Conversation/*.sqlite", { cwd: stateDir, exclude: ["**/metadata.*"] });
  const db = new DatabaseSync(path.join(stateDir, file), { readOnly: true });
  const query =
    "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_cf_*'";
  const statements = db.prepare(query).all();
  db.close();
  return statements.map(({ sql }) => String(sql)).join(";");
}

/** One class plays a conversation, the pool and the ledger. Each `commit` is one row. */
const scriptWith = (tables: string): string => `
  import { DurableObject } from "cloudflare:workers";
  export class Inbox extends DurableObject {
    commit(body) {
      this.ctx.storage.sql.exec("CREATE TABLE IF NOT EXISTS notes (body TEXT)");
      this.ctx.storage.sql.exec("INSERT INTO notes VALUES (?)", body);
    }
    newChat(body, botApi) {
      this.ctx.storage.sql.exec(${JSON.stringify(tables)});
      this.commit(body);
      this.ctx.storage.setAlarm(Date.now() + 3600000);
      this.ctx.waitUntil(this.afterwards(botApi));
    }
    async afterwards(botApi) {
      await this.env.INBOX.getByName("pool").commit("queued");
      this.commit("sending");
      await (await fetch(botApi, { method: "POST", body: "no runner" })).text();
      this.commit("sent");
      await this.env.INBOX.getByName("ledger").commit("queued");
    }
    alarm() {}
    async run(body) {
      this.commit(body);
      this.ended = Promise.withResolvers();
      await this.env.INBOX.getByName("pool").offer();
      return this.ended.promise;
    }
    offer() {
      this.commit("offered");
      this.ctx.getWebSockets()[0].send("offer");
    }
    report(body) {
      this.commit(body);
      this.ended.resolve(body);
    }
    fetch() {
      const [client, server] = Object.values(new WebSocketPair());
      this.ctx.acceptWebSocket(server);
      return new Response(null, { status: 101, webSocket: client });
    }
    webSocketClose() {}
  }
  export default {
    async fetch(request, env) {
      const { pathname, searchParams } = new URL(request.url);
      const to = searchParams.get("to");
      if (pathname === "/link") return env.INBOX.getByName("pool").fetch(request);
      const body = await request.text();
      if (pathname === "/pass") return Response.json(await (await fetch(to, { method: "POST", body })).json());
      if (pathname === "/newChat") await env.INBOX.getByName(String(JSON.parse(body).message.chat.id)).newChat(body, to);
      return new Response(pathname === "/newChat" ? "" : await env.INBOX.getByName("chat")[pathname.slice(1)](body));
    },
  };`;

/** Its `/pass?to=MODEL` hands a completion on. Its `/newChat?to=BOT_API` stores and queues a message, and sends a notice. */
export function withFloorWorker<Value>(use: (url: string) => Promise<Value>, tables = ""): Promise<Value> {
  return withBareWorker(use, scriptWith(tables));
}

/** Starts `cat` at the first line, gives it the second, and prints what it printed. */
const WAITING_NODE = `
  let cat;
  require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    if (cat) return cat.stdin.end(line);
    cat = require("child_process").spawn("cat");
    require("stream/consumers").text(cat.stdout).then((said) => console.log(said));
  });
  require("child_process").spawn("true").on("close", () => setTimeout(() => console.log(), 100));`;

/** A warm run's four commits and its hops, with this process as the runner and a Node that waits in a container. */
export async function millisecondsForBareRun(url: string, message: string): Promise<number> {
  const post = async (route: string, body: string): Promise<string> =>
    (await request(url + route, { method: "POST", body })).body.text();
  const link = new WebSocket(`${url}link`);
  await once(link, "open");
  try {
    return await timeIn(["node", "-e", WAITING_NODE], async (stdio) => {
      async function work(): Promise<void> {
        await once(link, "message");
        stdio.write("start\n");
        await post("commit", "started");
        stdio.write(`${message}\n`);
        await post("report", String(await once(stdio, "data")).trim());
      }
      const [answer] = await Promise.all([post("run", message), work()]);
      assert.equal(answer, message);
    });
  } finally {
    link.close();
  }
}

const UNPACKING_NODE = `
  const { pipeline } = require("stream/promises");
  const unzip = require("zlib").createZstdDecompress({ chunkSize: 262144 });
  pipeline(process.stdin, unzip, require("fs").createWriteStream("/workspace/all")).then(() => console.log());
  console.log();`;

/** A Node that waits in a container decompresses a layer into one file. No gateway sends it, and no turn follows. */
export function millisecondsIntoNode(layer: Buffer): Promise<number> {
  return timeIn(["node", "-e", UNPACKING_NODE], (stdio) => {
    stdio.end(layer);
    return once(stdio, "data");
  });
}
