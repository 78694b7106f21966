import { z } from "zod";
import { MAX_INTERIM_CHARS, MAX_INTERIM_REPLIES } from "#protocol/events.ts";
import { defineTool } from "./tool.ts";

export const replyTool = defineTool({
  name: "reply",
  description:
    "Sends the user a message at once, while you go on working. With final set to true the text becomes your " +
    "answer instead: it is sent when your turn ends, in place of your last message.",
  input: z.strictObject({ text: z.string().trim().min(1), final: z.boolean().default(false) }),
  call({ text, final }, run) {
    if (final) {
      run.finalReply = text;
      return "That is your answer. End your turn now.";
    }
    if (text.length > MAX_INTERIM_CHARS)
      throw new Error(`Only a final reply may be over ${MAX_INTERIM_CHARS} characters.`);
    if (++run.repliesSent > MAX_INTERIM_REPLIES) {
      throw new Error(`A turn may send ${MAX_INTERIM_REPLIES} messages before its final reply.`);
    }
    run.emit({ type: "status", reply: run.mask(text) });
    return "Sent.";
  },
});
