/** The dialects of single markers that nothing escapes: WhatsApp's, and Slack's mrkdwn. */
import { spelledOutLink } from "../tree.ts";
import type { Dialect } from "../write.ts";
import { escapeAngles } from "./html.ts";
import { fenceProof, JOINER, listWith, quoteLines } from "./plain.ts";

/** A marker opens only at the start of a word, so `snake_case` and `2 * 3` need no help. */
function defused(text: string): string {
  return text.replace(/`|(?<![\p{L}\p{N}])[*_~](?!\s)/gu, `${JOINER}$&${JOINER}`);
}

/** No marker reaches past the end of a line. */
function marked(marker: string): (inner: string) => string {
  return (inner) => inner.replace(/\S(?:.*\S)?/g, `${marker}$&${marker}`);
}

export const whatsapp: Dialect = {
  text: defused,
  inlineCode: (value) => (value.includes("`") ? defused(value) : `\`${value}\``),
  code: (value) => `\`\`\`\n${fenceProof(value)}\n\`\`\``,
  strong: marked("*"),
  emphasis: marked("_"),
  delete: marked("~"),
  link: (url, label) => spelledOutLink(label ?? "", url),
  heading: marked("*"),
  quote: (inner) => (inner.includes("```") ? inner : quoteLines(inner)),
  list: listWith("•", "```"),
  rule: "———",
};

/** Every mention and link begins with `<`, which is escaped in code too. */
export const slack: Dialect = {
  ...whatsapp,
  text: (value) => escapeAngles(defused(value)),
  inlineCode: (value) => escapeAngles(whatsapp.inlineCode(value)),
  code: (value) => escapeAngles(whatsapp.code(value)),
  link: (url, label) => `<${escapeAngles(url)}${label ? `|${label.replaceAll("\n", " ")}` : ""}>`,
};
