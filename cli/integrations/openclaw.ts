/** Puts the bridge plugin into the OpenClaw on this machine, by OpenClaw's own commands. Tokens travel on stdin. */
import { spawnSync } from "node:child_process";
import path from "node:path";
import { SallyportError } from "#protocol/errors.ts";
import { PACKAGE_ROOT } from "../host/package-root.ts";

const PLUGIN_ID = "sallyport";
const PLUGIN_DIR = path.join(PACKAGE_ROOT, "dist/integrations/openclaw");

export interface BridgeSettings {
  authToken: string;
  replyWebhook: string;
  replyAuthToken: string;
}

export class OpenClaw {
  readonly #command: string;

  constructor(command: string) {
    this.#command = command;
  }

  /** An allowlist that exists gains the plugin. None is made, since that would shut out every other plugin. */
  install(config: BridgeSettings): void {
    const allowed = this.#allowlist();
    this.#must(["plugins", "install", PLUGIN_DIR, "--force", "--accept-capabilities"]);
    const allow = allowed.length > 0 ? [...new Set([...allowed, PLUGIN_ID])] : undefined;
    const patch = { plugins: { allow, entries: { [PLUGIN_ID]: { enabled: true, config } } } };
    this.#must(["config", "patch", "--stdin"], JSON.stringify(patch));
  }

  /** Gives OpenClaw's reason if it could not, as when it does not run as a service. */
  restart(): string | undefined {
    const { ok, said } = this.#run(["gateway", "restart"]);
    return ok ? undefined : said;
  }

  #allowlist(): string[] {
    const { ok, stdout } = this.#run(["config", "get", "plugins.allow", "--json"]);
    return ok ? (JSON.parse(stdout) as string[]) : [];
  }

  #must(args: string[], input?: string): void {
    const { ok, said } = this.#run(args, input);
    if (!ok) throw new SallyportError("upstream_error", `\`openclaw ${args.slice(0, 2).join(" ")}\` failed:\n${said}`);
  }

  #run(args: string[], input = ""): { ok: boolean; stdout: string; said: string } {
    const { error, status, stdout, stderr } = spawnSync(this.#command, args, { input, encoding: "utf8" });
    if (error && status === null) {
      const hint = "Run this on OpenClaw's machine, or give its path with --command.";
      throw new SallyportError("not_found", `${this.#command} could not be started (${error.message}).`, hint);
    }
    return { ok: status === 0, stdout, said: (stderr.trim() || stdout.trim()).slice(-2000) };
  }
}
