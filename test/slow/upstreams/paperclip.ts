/** The real Paperclip, with its embedded PostgreSQL, trusting loopback, and with one company. */
import path from "node:path";
import { installed } from "./install.ts";
import { freePort, makeHome } from "./programs.ts";

/** PostgreSQL refuses to run as root, so root becomes an ordinary user in a user namespace. */
const AS_USER = process.getuid?.() === 0 ? ["unshare", "--map-user=65534", "--map-group=65534"] : [];

export type Paperclip = Awaited<ReturnType<typeof startPaperclip>>;

export async function startPaperclip(env: Record<string, string> = {}) {
  const server = path.join(await installed("paperclip"), "../../@paperclipai/server/dist/index.js");
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const home = makeHome({
    HOST: "127.0.0.1",
    PORT: String(port),
    SERVE_UI: "false",
    PAPERCLIP_MIGRATION_AUTO_APPLY: "true",
    PAPERCLIP_TELEMETRY_DISABLED: "1",
    PAPERCLIP_ANNOUNCEMENTS_ENABLED: "false",
    PAPERCLIP_DB_BACKUP_ENABLED: "false",
    PAPERCLIP_AGENT_JWT_SECRET: "made-up-secret-for-paperclips-agents",
    ...env,
  });

  /** As the board. */
  async function api(method: string, route: string, body?: object) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`${url}/api${route}`, {
      method,
      headers,
      ...(body && { body: JSON.stringify(body) }),
    });
    if (!response.ok) throw new Error(`${method} ${route}: ${response.status} ${await response.text()}`);
    return response.json();
  }

  try {
    await home.serve([...AS_USER, process.execPath, server], `${url}/api/companies`);
    const company = await api("POST", "/companies", { name: "Acme" });
    return { url, api, companyId: company.id as string, stop: () => home.remove() };
  } catch (error) {
    await home.remove();
    throw error;
  }
}
