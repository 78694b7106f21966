/** Readers of the platforms' markup, which share no code with the gateway's writers. */
import { fromMarkdown } from "mdast-util-from-markdown";
import { gfmFromMarkdown } from "mdast-util-gfm";
import { gfm } from "micromark-extension-gfm";

/** GitHub's Markdown. `prose` is what lies outside code and bare links, and `types` are the kinds of node found. */
export function readMarkdown(raw: string) {
  const read = { raw, text: "", prose: "", code: [] as string[], links: [] as string[], types: new Set<string>() };
  const visit = (node, bare = false) => {
    read.types.add(node.type);
    if (node.type === "code") read.code.push(node.value);
    if (node.type === "link") read.links.push(node.url);
    read.text += node.value ?? "";
    read.prose += node.type === "text" && !bare ? node.value : " ";
    for (const child of node.children ?? []) visit(child, node.type === "link" && child.value === node.url);
    if (/^(paragraph|heading|code|tableCell)$/.test(node.type)) read.text += "\n";
  };
  visit(fromMarkdown(raw, { extensions: [gfm()], mdastExtensions: [gfmFromMarkdown()] }));
  return { ...read, text: read.text.trimEnd() };
}

/** The single markers of Slack and WhatsApp. Throws if a code block is left open. */
export function readMarkers(raw: string) {
  const stretches = raw.split("```");
  if (stretches.length % 2 === 0) throw new Error("a code block is not closed");
  const code = stretches.filter((_, at) => at % 2 === 1).map((block) => block.replace(/^\n|\n$/g, ""));
  const unmarked = (prose: string) => prose.replace(/(?<=^|\s)([*_~`])(\S(?:.*?\S)?)\1(?=$|[\s.,:])/gm, "$2");
  return { raw, code, text: stretches.map((stretch, at) => (at % 2 === 1 ? stretch : unmarked(stretch))).join("") };
}
