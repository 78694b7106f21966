/** A strict reader of chat HTML: it throws on an unknown tag, bad nesting or a stray `<` or `&`. */
const ENTITIES: Record<string, string> = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"' };

export function decodeEntities(text: string) {
  return text.replace(/&(?:\w+;)?/g, (entity) => {
    if (!ENTITIES[entity]) throw new Error(`stray ${entity}`);
    return ENTITIES[entity];
  });
}

/** `prose` is the text with code blanked out. `allowed` judges a tag by the tags around it. */
export function readHtml(html: string, allowed: (tag: string, within: string[]) => boolean) {
  const read = { text: "", prose: "", code: [] as string[], links: [] as string[], tags: 0 };
  const open: string[] = [];
  for (const [token] of html.matchAll(/<[^<>]*>|<|[^<]+/g)) {
    if (!token.startsWith("<")) {
      const text = decodeEntities(token);
      read.text += text;
      read.prose += open.includes("code") || open.includes("pre") ? " " : text;
      if (open.includes("pre")) read.code[read.code.length - 1] += text;
      continue;
    }
    const [, closing, name = "", attribute, value = ""] =
      /^<(\/?)(\w+)(?: (href|class|start)="([^"]*)")?>$/.exec(token) ?? [];
    if (closing) {
      if (open.pop() !== name) throw new Error(`Unmatched end tag ${token}`);
      continue;
    }
    if (!allowed(name, open)) throw new Error(`Unsupported start tag ${token}`);
    if (attribute === "href") read.links.push(decodeEntities(value));
    if (name === "pre") read.code.push("");
    if (name === "br" || name === "hr") {
      read.text += "\n";
      read.prose += "\n";
    } else open.push(name);
    read.tags += 1;
  }
  if (open.length > 0) throw new Error(`Can't find end tag corresponding to start tag "${open.pop()}"`);
  return read;
}
