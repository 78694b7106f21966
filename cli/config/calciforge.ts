/** Config that was written for Calciforge: its `artifact-cli` agents are read as they are, and the rest is explained. */
import { isTable, type KeyPath, type Table } from "./problems.ts";

const byName = (key: string): string => `Put the secret in an environment variable, and give its name as ${key}.`;
const inKind = "Configure this channel with the keys in docs/channels.md.";
const useBridge = 'Use kind = "openclaw-channel", and run `sallyport integrations install openclaw`.';
const noModelGateway = "Sallyport does not route between models: name one with an agent's model.";

/** By section and key, or by key alone at the top level. */
const ADVICE: Record<string, string> = {
  calciforge: "Remove the section. Ours is the optional top-level key version = 1.",
  context: "Remove the section. Each agent keeps its own session; see session_scope.",
  model_shortcuts: "List the models that people may choose in an agent's allowed_models.",
  alloys: noModelGateway,
  cascades: noModelGateway,
  dispatchers: noModelGateway,
  proxy: "Remove the section. /v1/chat/completions is always served, to identities with a token.",
  "identities.display_name": "Remove it. An identity is shown by its id.",
  "routing.btw_agent": "Remove it. !btw asks the agent that it names, or else default_agent.",
  "agents.api_key": byName("api_key_env"),
  "agents.api_key_file": byName("api_key_env"),
  "agents.auth_token": byName("api_key_env"),
  "agents.reply_auth_token": byName("reply_token_env"),
  "agents.reply_auth_token_file": byName("reply_token_env"),
  "agents.reply_port": "Remove it. Replies come to the gateway's own /hooks/reply; see gateway.public_url.",
  "channels.enabled": "Remove it. A channel that is listed is on.",
  "channels.bot_token_file": byName("bot_token_env"),
  "channels.access_token_file": byName("access_token_env"),
  "channels.allowed_users": "List each person under [[identities]], with aliases.",
  "channels.allowed_numbers": "List each person under [[identities]], with aliases.",
  "channels.room_id": "Name the room as chat in a [[routing]] rule.",
  "channels.allow_chat_secret_set": "Remove it. Secrets never pass through chat; see an agent's secrets.",
  "channels.scan_messages": "Remove it. What an agent can reach is set by its network.",
  "channels.ui_mode": inKind,
  "channels.control_port": inKind,
};

const VALUE_ADVICE: Record<string, string> = {
  "identities.role=owner": 'What Calciforge calls "owner" is "operator".',
  "agents.kind=openclaw-http": `"openclaw-http" is retired. ${useBridge}`,
  "agents.kind=openclaw-native": `"openclaw-native" is retired. ${useBridge}`,
  "agents.kind=openclaw": useBridge,
  "agents.kind=zeroclaw-http": 'Use kind = "zeroclaw" for its webhook, or "openai-compat" for chat completions.',
  "agents.kind=zeroclaw-native": 'Use kind = "zeroclaw".',
  "agents.kind=exec": 'What Calciforge calls "exec" is "cli".',
};

function sectionKey(path: KeyPath): string {
  return path.filter((key) => typeof key === "string").join(".");
}

export function adviceForKey(path: KeyPath): string | undefined {
  const key = sectionKey(path);
  return Object.hasOwn(ADVICE, key) ? `is a Calciforge key. ${ADVICE[key]}` : undefined;
}

export function adviceForValue(path: KeyPath, value: string): string | undefined {
  return VALUE_ADVICE[`${sectionKey(path)}=${value}`];
}

/** `registry` describes an agent to people. An empty `endpoint` is how Calciforge says that there is none. */
export function adoptAgent({ registry, ...agent }: Table): Table {
  if (agent.endpoint === "") delete agent.endpoint;
  if (!isTable(registry)) return registry === undefined ? agent : { ...agent, registry };
  const description = registry.description ?? registry.display_name;
  return description === undefined ? agent : { description, ...agent };
}
