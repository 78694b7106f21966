/** Any server with OpenAI's chat completions. It remembers nothing, so it is sent the session's history. */
import type { HttpAgentOf } from "#protocol/config/http-agent.ts";
import { expectOk } from "../responses.ts";
import { historyMessages } from "../sending.ts";
import type { Call, Upstream } from "../upstream.ts";
import { readCompletion } from "./completion.ts";

type Agent = HttpAgentOf<"openai-compat">;

async function contentOf(call: Call<Agent>): Promise<string | object[]> {
  if (call.files.length === 0) return call.message;
  const parts: object[] = [{ type: "text", text: call.message }];
  for (const file of call.files) {
    const blob = await call.openFile(file);
    if (file.type.startsWith("text/")) parts.push({ type: "text", text: `${file.name}:\n${await blob.text()}` });
    else {
      const url = `data:${file.type};base64,${(await blob.bytes()).toBase64()}`;
      const isImage = file.type.startsWith("image/");
      parts.push(
        isImage
          ? { type: "image_url", image_url: { url } }
          : { type: "file", file: { filename: file.name, file_data: url } },
      );
    }
  }
  return parts;
}

export const openAiCompat: Upstream<Agent> = {
  async send(call) {
    const messages = [...historyMessages(call), { role: "user", content: await contentOf(call) }];
    const body = JSON.stringify({
      ...call.modelFields,
      model: call.model ?? call.agent.id,
      messages,
      stream: true,
      stream_options: { include_usage: true },
    });
    const response = await expectOk(await call.fetch("/chat/completions", { body }));
    return { result: await readCompletion(response, call.emit) };
  },

  async probe({ fetch }) {
    await (await expectOk(await fetch("/models"))).body?.cancel();
  },
};
