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

/** How a gateway stores a run: the statements that make an object's tables, and the record of one run there. */
interface Stored {
  tables: string;
  record: string;
}

export type StoredRuns = Record<"conversation" | "ledger", Stored>;

function storedIn(stateDir: string, object: string): Stored {
  const [file = ""] = globSync(`gateway/do/*-${object}/*.sqlite`, { cwd: stateDir, exclude: ["**/metadata.*"] });
  using db = new DatabaseSync(path.join(stateDir, file), { readOnly: true });
  // The full-text index makes its own tables, and has no part in a run that waits.
  const query = `SELECT sql FROM sqlite_master WHERE sql IS NOT NULL
    AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_cf_*' AND name NOT GLOB 'run_terms*'`;
  const tables = db
    .prepare(query)
    .all()
    .map(({ sql }) => String(sql))
    .join(";");
  return { tables, record: String(db.prepare("SELECT record FROM runs").get()?.record) };
}

/** From the state folder of a gateway that has one chat, and lists its run. */
export function storedRuns(stateDir: string): StoredRuns {
  return { conversation: storedIn(stateDir, "Conversation"), ledger: storedIn(stateDir, "Ledger") };
}

/** One class plays a conversation, the pool and the ledger. Each `commit` is one row. */
const scriptWith = (stored: StoredRuns | undefined): string => `
  import { DurableObject } from "cloudflare:workers";
  const stored = ${JSON.stringify(stored)};
  export class Inbox extends DurableObject {
    sql = this.ctx.storage.sql;
    unlisted = [];
    commit(body) {
      this.sql.exec("CREATE TABLE IF NOT EXISTS notes (body TEXT)");
      this.sql.exec("INSERT INTO notes VALUES (?)", body);
    }
    open({ tables }) {
      if (this.isOpen) return;
      if (!this.sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'runs'").toArray().length) this.sql.exec(tables);
      this.isOpen = true;
    }
    store(key, text, listAfterMs) {
      const id = crypto.randomUUID();
      this.open(stored.conversation);
      this.sql.exec("INSERT INTO dedupe VALUES (?, ?, NULL, 0)", key, id);
      this.sql.exec("INSERT INTO runs (id, lane, record, message) VALUES (?, 'turns', ?, ?)", id, stored.conversation.record, text);
      this.sql.exec("INSERT INTO ledger_feed VALUES (?, '')", id);
      if (this.unlisted.push([new Date().toISOString() + id, text]) > 1) return;
      this.ctx.storage.setAlarm(Date.now() + 3600000);
      this.ctx.waitUntil(scheduler.wait(listAfterMs).then(async () => {
        await this.env.INBOX.getByName("ledger").list(this.unlisted.splice(0), stored.ledger.record);
        this.sql.exec("DELETE FROM ledger_feed");
      }));
    }
    async list(runs, record) {
      await (this.gathering ??= scheduler.wait(1).finally(() => (this.gathering = undefined)));
      this.open(stored.ledger);
      for (const [place, text] of runs)
        this.sql.exec("INSERT INTO runs VALUES (?, 'ada', 'cat', 'queued', NULL, ?, NULL, ?, '')", place, record, text);
    }
    chat(key, text) {
      this.store(key, text, 5000);
    }
    hop() {}
    newChat(key, text, botApi) {
      this.store(key, text, 250);
      this.ctx.waitUntil(this.queueAndTell(botApi));
    }
    async queueAndTell(botApi) {
      await this.env.INBOX.getByName("pool").commit("queued");
      this.commit("sending");
      await (await fetch(botApi, { method: "POST", body: "no runner" })).text();
      this.commit("sent");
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
      if (pathname === "/layer") return env.DISK.fetch(request);
      const body = await request.text();
      if (pathname === "/pass") return Response.json(await (await fetch(to, { method: "POST", body })).json());
      const method = pathname.slice(1);
      if (!["chat", "newChat", "hop"].includes(method)) return new Response(await env.INBOX.getByName("chat")[method](body));
      const { update_id, message } = JSON.parse(body);
      await env.INBOX.getByName(String(message.chat.id))[method](String(update_id), message.text, to);
      return new Response();
    },
  };`;

/**
 * Its `/pass?to=MODEL` hands a completion on. Given `stored`, its `/chat` writes a message's rows and later lists it in the
 * ledger, and `/newChat?to=BOT_API` also queues it and sends a notice. `/hop` only hands a message to its chat's object.
 */
export function withFloorWorker<Value>(
  use: (url: string, folder: string) => Promise<Value>,
  stored?: StoredRuns,
): Promise<Value> {
  return withBareWorker(use, scriptWith(stored));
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

/** It blocks on its input and output, and decompresses a mebibyte at a time. */
const UNPACKING_NODE = `
  const { openSync, readSync, writeSync } = require("fs");
  const piece = Buffer.alloc(1048576);
  const file = openSync("/workspace/all", "w");
  const unzip = require("zlib").createZstdDecompress({ chunkSize: piece.length });
  unzip.on("data", (bytes) => writeSync(file, bytes)).on("end", () => writeSync(1, "\\n"));
  function pump(left) {
    if (left === 0) return unzip.end();
    const size = Math.min(left, piece.length);
    for (let at = 0; at < size; ) at += readSync(0, piece, at, size - at);
    unzip.write(piece.subarray(0, size), () => pump(left - size));
  }
  writeSync(1, "\\n");
  pump(Number(process.argv[1]));`;

/** Downloads the file `layer` of a floor Worker's folder, into a waiting Node that decompresses it. No tar, and no turn. */
export function millisecondsIntoNode(url: string, bytes: number): Promise<number> {
  return timeIn(["node", "-e", UNPACKING_NODE, String(bytes)], async (stdio) => {
    (await request(`${url}layer`)).body.pipe(stdio);
    await once(stdio, "data");
  });
}
