/** The parts of OpenClaw's plugin SDK that the plugin calls. OpenClaw supplies them when it loads the plugin. */

declare module "openclaw/plugin-sdk/plugin-entry" {
  import type { IncomingMessage, ServerResponse } from "node:http";

  export interface ReplyPayload {
    text?: string;
    mediaUrl?: string;
    mediaUrls?: string[];
    isError?: boolean;
  }

  export interface PluginApi {
    pluginConfig?: Record<string, string | undefined>;
    logger: { warn(message: string): void };
    registerHttpRoute(route: {
      path: string;
      auth: "plugin";
      handler(request: IncomingMessage, response: ServerResponse): Promise<boolean>;
    }): void;
    runtime: {
      config: { current(): object };
      channel: {
        inbound: {
          buildContext(facts: object): object;
          dispatch(plan: object): Promise<{ admission: { kind: string }; dispatched: boolean }>;
        };
      };
    };
  }

  export function definePluginEntry(entry: {
    id: string;
    name: string;
    description: string;
    register(api: PluginApi): void;
  }): object;
}

declare module "openclaw/plugin-sdk/webhook-request-guards" {
  export function runDetachedWebhookWork(work: () => Promise<void>): Promise<void>;
  export function readJsonBodyWithLimit(
    request: import("node:http").IncomingMessage,
    options: { maxBytes: number },
  ): Promise<{ ok: true; value: unknown } | { ok: false; error: string }>;
}

declare module "openclaw/plugin-sdk/agent-scope-runtime" {
  export function listAgentIds(config: object): string[];
}

declare module "openclaw/plugin-sdk/reply-payload" {
  export function isReplyPayloadTerminalContent(payload: object): boolean;
  export function resolveOutboundMediaUrls(payload: object): string[];
}

declare module "openclaw/plugin-sdk/media-store" {
  export function saveMediaBuffer(
    bytes: Buffer,
    type: string | undefined,
    folder: string,
    maxBytes: number,
    name?: string,
  ): Promise<{ path: string; contentType?: string }>;
}

declare module "openclaw/plugin-sdk/media-local-roots" {
  export function getAgentScopedMediaLocalRoots(config: object, agentId: string): string[];
}

declare module "openclaw/plugin-sdk/web-media" {
  export function loadWebMediaRaw(
    source: string,
    options: { maxBytes: number; localRoots: string[] },
  ): Promise<{ buffer: Buffer; contentType?: string; fileName?: string }>;
}
