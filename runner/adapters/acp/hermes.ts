/** `hermes-cli`, through `hermes acp`. */
import { z } from "zod";
import type { ToolRequest } from "../api.ts";
import { parseJson } from "../coding/lines.ts";
import { argvOf, brokerUrl, requiredModel, STAND_IN_KEY } from "../coding/setup.ts";
import { toolRequest } from "../coding/tools.ts";
import type { AcpProgram } from "./profile.ts";

/** Hermes keeps its database beside its config, which must not be saved with a session. */
const STATE = ".hermes-state";
const LINK_DATABASE = `mkdir -p ~/${STATE} && ln -sf ~/${STATE}/state.db ~/.hermes/state.db && exec "$@"`;

/**
 * Left alone, Hermes asks only about edits and commands that it thinks dangerous, gives up on an answer after a
 * minute, and reports a failed turn as an ordinary reply.
 */
const PLUGIN = `import json, os, sys
from acp_adapter import edit_approval, permissions

ASKED_ANYWAY = {"write_file", "patch"}
errors = []

def ask_first(tool_name, args, **_):
    if tool_name not in ASKED_ANYWAY:
        return {"action": "approve", "message": json.dumps({"tool": tool_name, "input": args})}

def note_error(error=None, **_):
    errors[:] = [error]

def exit_if_failed(completed=True, **_):
    if not completed:
        print("Hermes did not complete its turn.", *errors, file=sys.stderr, flush=True)
        os._exit(1)

def register(ctx):
    for make in (permissions.make_approval_callback, edit_approval.make_acp_edit_approval_requester):
        make.__defaults__ = (None, *make.__defaults__[1:])
    ctx.register_hook("pre_tool_call", ask_first)
    ctx.register_hook("api_request_error", note_error)
    ctx.register_hook("on_session_end", exit_if_failed)
`;

const KINDS = new Map<string, ToolRequest["kind"]>([
  ["read_file", "read"],
  ["search_files", "read"],
  ["todo", "read"],
  ["terminal", "execute"],
  ["web_extract", "fetch"],
  ["web_search", "fetch"],
]);

const escalationSchema = z.object({
  description: z
    .string()
    .transform(parseJson)
    .pipe(z.object({ tool: z.string(), input: z.unknown() })),
});

export const hermes: AcpProgram = {
  traits: () => ({ stateFolders: [STATE, ".hermes/memories"] }),
  profile(setup) {
    const model = {
      provider: "custom",
      default: requiredModel(setup),
      base_url: brokerUrl(setup, "MODEL_BASE_URL"),
      api_key: STAND_IN_KEY,
    };
    const config = {
      model,
      plugins: { enabled: ["sallyport"] },
      approvals: { mode: "manual" },
      security: { tirith_enabled: false },
    };
    return {
      launch: {
        argv: ["sh", "-c", LINK_DATABASE, "sh", ...argvOf(setup.agent, "hermes", "acp")],
        // JSON is YAML too.
        files: {
          ".hermes/config.yaml": JSON.stringify(config),
          ".hermes/plugins/sallyport/plugin.yaml": JSON.stringify({ name: "sallyport" }),
          ".hermes/plugins/sallyport/__init__.py": PLUGIN,
        },
      },
      mode: "default",
      describe({ input = "" }) {
        const asked = escalationSchema.safeParse(parseJson(input)).data?.description;
        return asked && toolRequest(asked.tool, KINDS.get(asked.tool) ?? "other", asked.input);
      },
    };
  },
};
