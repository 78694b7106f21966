// @ts-check
/** Factory's Droid, as `droid exec`: the task on stdin, and one JSON object when it is done. */

const MAX_OUTPUT_CHARS = 4 * 1024 * 1024;

/** Droid obeys a workspace's settings, so it is not started where there are any. */
const GUARD =
  'if [ -e .factory ]; then echo "Set trust_workspace: the workspace has .factory." >&2; exit 1; fi; exec "$@"';

/** @type {import("sallyport/adapter").Plugin} */
export default {
  name: "droid",
  capabilities: ["sessions"],

  traits: () => ({ stateFolders: [".factory/sessions"], instructionsFile: ".factory/AGENTS.md" }),

  launch({ agent, model, resume, mcpServers }) {
    if (agent.permissions === "ask" || agent.permissions === "deny") {
      throw new Error('Droid cannot ask, and always reads. Set permissions to "reads" or "all".');
    }
    const argv = [agent.command ?? "droid", "exec", "--output-format", "json", ...agent.args];
    if (agent.permissions === "all") argv.push("--auto", "high");
    if (model) argv.push("--model", model);
    if (resume?.id) argv.push(`--session-id=${resume.id}`);
    return {
      argv: agent.trust_workspace ? argv : ["sh", "-c", GUARD, "sh", ...argv],
      files: { ".factory/mcp.json": JSON.stringify({ mcpServers }) },
    };
  },

  async turn({ process, prompt, emit }) {
    process.stdin.end(prompt);
    let output = "";
    for await (const text of process.stdout.setEncoding("utf8")) {
      output += String(text);
      if (output.length > MAX_OUTPUT_CHARS) throw new Error("Droid printed too much.");
    }
    const { code, stderr } = await process.exit;
    if (!output.trim()) {
      throw Object.assign(new Error(stderr || "Droid said nothing."), {
        sessionGone: /session.*not found/i.test(stderr),
      });
    }
    /** @type {unknown} */
    const parsed = JSON.parse(output);
    const { is_error, result, session_id } = /** @type {Record<string, unknown>} */ (parsed);
    if (code !== 0 || is_error) throw new Error(String(result));
    emit({ type: "session", id: String(session_id) });
    return { text: String(result), state: { id: String(session_id) } };
  },
};
