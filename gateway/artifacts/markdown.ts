import type { Artifact } from "#protocol/run.ts";
import type { ApiRun } from "../model/run.ts";
import { inlineCode, sizeInWords } from "../text.ts";

/** Only what could end a link's label, or start markup in it, so that an ordinary name reads as it is. */
function label(text: string): string {
  return text.replace(/\s+/g, " ").replace(/[\\[\]`*<>&]/g, "\\$&");
}

function link({ name, type, size, url }: Artifact): string {
  return `- [${label(name)}](${url}) (${label(type)}, ${sizeInWords(size)})`;
}

/** A run's reply as Markdown, for a reader who can be sent no files. */
export function replyWithFiles({ text, artifacts, rejected_artifacts }: ApiRun): string {
  const rejected = rejected_artifacts.map(({ name, reason }) => `- ${inlineCode(name)} was not sent: ${label(reason)}`);
  return [text, [...artifacts.map(link), ...rejected].join("\n")].filter(Boolean).join("\n\n");
}
