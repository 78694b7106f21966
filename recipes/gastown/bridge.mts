// Runs in the town's folder, where `gt` and `bd` work, and lets a runner hand in, look at and withdraw work.
// Usage: GASTOWN_BRIDGE_TOKEN=… node bridge.mts [PORT]
import { execFile } from "node:child_process";
import { hash, timingSafeEqual } from "node:crypto";
import { existsSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

// Neither can begin with a dash, so neither can be read as a flag.
const TARGET = /^\w[\w./-]{0,127}$/;
const WORK = /^\/work\/(\w+-[\w.-]{1,64})$/;
const MOST_BYTES = 2 ** 20;
/** Marks the beads that the bridge made. It touches no others. */
const LABEL = "sallyport";

type Answer = [status: number, body: object];

const { GASTOWN_BRIDGE_TOKEN: token = "", ...env } = process.env;
if (token.length < 16) {
  console.error("Set GASTOWN_BRIDGE_TOKEN to 16 characters or more, and give the runner the same.");
  process.exit(2);
}

async function run(program: string, args: string[], input = "", cwd = "."): Promise<string> {
  const running = promisify(execFile)(program, args, { cwd, env, timeout: 100_000, maxBuffer: 8 * MOST_BYTES });
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running).stdout;
}

async function handIn(request: IncomingMessage): Promise<Answer> {
  if (!(Number(request.headers["content-length"]) <= MOST_BYTES)) return [413, { error: "The limit is 1 MiB." }];
  const { target, task } = (await json(request)) as Record<string, unknown>;
  if (typeof task !== "string" || typeof target !== "string" || !TARGET.test(target)) {
    return [400, { error: "Give a target and a task." }];
  }
  // A rig's workers take only beads that were made in the rig. Later, `gt` finds a bead wherever it is.
  const [rig = ""] = target.split("/");
  const folder = rig === "mayor" || rig === "deacon" ? "." : rig;
  if (!existsSync(folder)) return [400, { error: `The town has no rig ${rig}.` }];
  // A title can only be given in argv, so it holds none of the task.
  const flags = ["--title=Request from Sallyport", `--labels=${LABEL}`, "--body-file=-", "--json"];
  const { id } = JSON.parse(await run("bd", ["create", ...flags], task, folder)) as { id: string };
  try {
    await run("gt", ["sling", id, target]);
  } catch (error) {
    await run("gt", ["close", id, "--reason=It could not be slung"]);
    throw error;
  }
  return [201, { id }];
}

async function route(request: IncomingMessage): Promise<Answer> {
  const { method, url = "", headers } = request;
  const digest = (value = ""): Buffer => hash("sha256", value, "buffer");
  if (!timingSafeEqual(digest(headers.authorization), digest(`Bearer ${token}`)))
    return [401, { error: "Wrong token." }];
  if (method === "POST" && url === "/work") return handIn(request);
  const id = WORK.exec(url)?.[1];
  if (!id || (method !== "GET" && method !== "DELETE")) return [404, { error: "No such route." }];
  const [bead] = JSON.parse(await run("gt", ["show", id, "--json"])) as {
    status: string;
    assignee?: string;
    labels?: string[];
  }[];
  if (!bead?.labels?.includes(LABEL)) return [404, { error: "No such work." }];
  if (method === "GET" || bead.status === "closed") return [200, bead];
  try {
    if (bead.assignee) await run("gt", ["unsling", id, bead.assignee, "--force"]);
  } finally {
    await run("gt", ["close", id, "--reason=Cancelled from Sallyport"]);
  }
  return [200, {}];
}

const server = createServer((request, response) => {
  void route(request)
    .catch((error: unknown): Answer => [502, { error: String(error) }])
    .then(([status, body]) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
    );
});
server.listen(Number(process.argv[2] ?? 8377), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
