/** A real Synapse on loopback, which talks to no other server. It is installed once, into the user's cache. */
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { until } from "#test/gateway/channels/stage.ts";

const VERSION = "1.163.2";
const VENV = path.join(process.env.XDG_CACHE_HOME ?? path.join(homedir(), ".cache"), "sallyport", `synapse-${VERSION}`);
const PYTHON = path.join(VENV, "bin/python");

async function install() {
  const done = path.join(VENV, "installed");
  if (existsSync(done)) return;
  await promisify(execFile)("python3", ["-m", "venv", VENV]);
  await promisify(execFile)(PYTHON, ["-m", "pip", "install", "--quiet", `matrix-synapse==${VERSION}`]);
  writeFileSync(done, "");
}

export async function startSynapse(port: number, registration: string) {
  await install();
  const dir = mkdtempSync(path.join(tmpdir(), "sallyport-synapse-"));
  const unlimited = { per_second: 1000, burst_count: 1000 };
  const config = {
    server_name: "hs.test",
    report_stats: false,
    listeners: [{ port, bind_addresses: ["127.0.0.1"], type: "http", resources: [{ names: ["client"] }] }],
    database: { name: "sqlite3", args: { database: path.join(dir, "db") } },
    media_store_path: path.join(dir, "media"),
    signing_key: `ed25519 a_test ${randomBytes(32).toString("base64").replace("=", "")}`,
    macaroon_secret_key: "made-up-macaroon-key",
    trusted_key_servers: [],
    federation_domain_whitelist: [],
    enable_registration: true,
    enable_registration_without_verification: true,
    app_service_config_files: [path.join(dir, "registration.yaml")],
    rc_message: unlimited,
    rc_registration: unlimited,
    rc_room_creation: unlimited,
    rc_invites: { per_room: unlimited, per_user: unlimited, per_issuer: unlimited },
  };
  writeFileSync(path.join(dir, "registration.yaml"), registration);
  writeFileSync(path.join(dir, "homeserver.yaml"), JSON.stringify(config));
  const child = spawn(PYTHON, ["-m", "synapse.app.homeserver", "-c", "homeserver.yaml"], { cwd: dir, env: {} });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log = (log + text).slice(-4000)));
  const ended = once(child, "close");
  const url = `http://127.0.0.1:${port}`;
  await until(() => {
    if (child.exitCode !== null) throw new Error(`Synapse ended:\n${log}`);
    return fetch(`${url}/health`).catch(() => undefined);
  });

  /** Registers a person, and gives their way of calling the server. */
  async function register(username: string) {
    const headers: Record<string, string> = {};
    async function call(method: string, route: string, body?: object) {
      const response = await fetch(`${url}/_matrix${route}`, {
        method,
        headers,
        body: body instanceof Blob ? body : body && JSON.stringify(body),
      });
      if (!response.ok) throw new Error(`${route}: ${await response.text()}`);
      return route.includes("/download/") ? Buffer.from(await response.arrayBuffer()) : response.json();
    }
    const account = { username, password: "made-up-password", auth: { type: "m.login.dummy" } };
    headers.authorization = `Bearer ${(await call("POST", "/client/v3/register", account)).access_token}`;
    return call;
  }

  async function stop() {
    child.kill();
    await ended;
    rmSync(dir, { recursive: true, force: true });
  }
  return { register, stop };
}
