/** The OpenClaw plugin for agents of the kind `openclaw-channel`. */
import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";
import { Bridge } from "./bridge.ts";
import { BRIDGE_PATH } from "./wire.ts";

export default definePluginEntry({
  id: "sallyport",
  name: "Sallyport",
  description: "Takes turns from a Sallyport gateway, and sends the replies back",
  register(api) {
    const { authToken, replyWebhook, replyAuthToken } = api.pluginConfig ?? {};
    if (!authToken || !replyWebhook || !replyAuthToken) {
      api.logger.warn("Sallyport: the plugin is not configured. Run `sallyport integrations install openclaw`.");
      return;
    }
    const bridge = new Bridge(api, { authToken, replyWebhook, replyAuthToken });
    api.registerHttpRoute({
      path: BRIDGE_PATH,
      auth: "plugin",
      async handler(request, response) {
        const [status, body] = await bridge.handle(request);
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
        return true;
      },
    });
  },
});
