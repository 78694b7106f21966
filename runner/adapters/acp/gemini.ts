/** `gemini-cli`, through `gemini --acp`, the only way in which it asks for permission without a terminal. */
import { argvOf, STAND_IN_KEY, unlessWorkspaceHas } from "../coding/setup.ts";
import type { AcpProgram } from "./profile.ts";

const SETTINGS = {
  security: { auth: { selectedType: "gemini-api-key" } },
  privacy: { usageStatisticsEnabled: false },
  general: { maxAttempts: 3 },
};

export const gemini: AcpProgram = {
  traits: () => ({ stateFolders: [".gemini/tmp"], instructionsFile: ".gemini/GEMINI.md" }),
  profile: ({ agent, model }) => ({
    launch: {
      // In a workspace that it does not trust, it starts none of our MCP servers either.
      argv: unlessWorkspaceHas(
        [".gemini/settings.json", ".gemini/.env", ".gemini/policies", ".gemini/agents"],
        agent,
        argvOf(agent, "gemini", "--acp", ...(model ? [`--model=${model}`] : [])),
      ),
      env: { GEMINI_API_KEY: STAND_IN_KEY, GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_CLI_NO_RELAUNCH: "true" },
      files: { ".gemini/settings.json": JSON.stringify(SETTINGS) },
      startEarly: false,
    },
    mode: "default",
  }),
};
