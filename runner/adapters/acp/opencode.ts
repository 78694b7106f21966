/** `opencode-cli`, through `opencode acp`, which unlike `opencode run` streams text and asks for permission. */
import { argvOf, brokerUrl, requiredModel, STAND_IN_KEY } from "../coding/setup.ts";
import type { AcpProgram } from "./profile.ts";

const SWITCHED_OFF = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];

export const opencode: AcpProgram = {
  traits: () => ({ stateFolders: [".local/share/opencode"], instructionsFile: ".config/opencode/AGENTS.md" }),
  profile(setup) {
    const { agent } = setup;
    const model = requiredModel(setup);
    const [provider = "", name = ""] = model.split(/\/(.*)/);
    const options = { baseURL: brokerUrl(setup, "MODEL_BASE_URL"), apiKey: STAND_IN_KEY };
    const config = {
      model,
      small_model: model,
      provider: { [provider]: { options, models: { [name]: {} } } },
      permission: { "*": "ask", question: "deny" },
      // Its subagents' requests for permission do not reach an ACP client.
      tools: { task: false },
      agent: { title: { disable: true } },
      // These would be saved with every session, and the runner keeps the workspace itself.
      snapshot: false,
    };
    const off = agent.trust_workspace ? SWITCHED_OFF : [...SWITCHED_OFF, "PROJECT_CONFIG"];
    const env = {
      ...Object.fromEntries(off.map((what) => [`OPENCODE_DISABLE_${what}`, "1"])),
      OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
    };
    return { launch: { argv: argvOf(agent, "opencode", "acp"), env } };
  },
};
