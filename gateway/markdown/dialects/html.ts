/** Matrix's HTML, and the smaller set of tags that Telegram takes. */
import type { Dialect } from "../write.ts";
import { JOINER, listWith, withoutMentions } from "./plain.ts";

export function escapeAngles(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function tag(name: string, inner: string): string {
  return `<${name}>${inner}</${name}>`;
}

function anchor(url: string, inner: string): string {
  return `<a href="${escapeAngles(url).replaceAll('"', "&quot;")}">${inner}</a>`;
}

export const html: Dialect = {
  text: (value) => escapeAngles(value).replaceAll("\n", "<br>"),
  inlineCode: (value) => tag("code", escapeAngles(value)),
  code: (value, lang) => `<pre><code${lang ? ` class="language-${lang}"` : ""}>${escapeAngles(value)}</code></pre>`,
  strong: (inner) => tag("b", inner),
  emphasis: (inner) => tag("i", inner),
  delete: (inner) => tag("del", inner),
  link: (url, label) => anchor(url, label ?? escapeAngles(url)),
  heading: (inner, depth) => tag(`h${depth}`, inner),
  paragraph: (inner) => tag("p", inner),
  quote: (inner) => tag("blockquote", inner),
  list(items, start) {
    const inner = items.map((item) => tag("li", item)).join("");
    return start === undefined ? tag("ul", inner) : `<ol start="${start}">${inner}</ol>`;
  },
  table(rows) {
    const row = (cells: string[], index: number): string =>
      tag("tr", cells.map((cell) => tag(index === 0 ? "th" : "td", cell)).join(""));
    return tag("table", rows.map(row).join(""));
  },
  rule: "<hr>",
};

export const telegramHtml: Dialect = {
  // Telegram finds no mention inside code, and a name shown as code can still be copied.
  text: (value) =>
    escapeAngles(value).replace(/(?<![A-Za-z0-9])@[\w@]*/g, (name) =>
      name === "@" ? name + JOINER : tag("code", name),
    ),
  inlineCode: (value) => html.inlineCode(value),
  code: (value, lang) => (lang ? html.code(value, lang) : tag("pre", escapeAngles(value))),
  strong: (inner) => tag("b", inner),
  emphasis: (inner) => tag("i", inner),
  delete: (inner) => tag("s", inner),
  // A link cannot hold code, nor a quotation another.
  link: (url, label) => anchor(url, withoutMentions((label ?? escapeAngles(url)).replace(/<\/?code>/g, ""))),
  quote: (inner) => tag("blockquote", inner.replace(/<\/?blockquote>/g, "")),
  heading: (inner) => tag("b", inner),
  list: listWith("•", "<pre>"),
  rule: "———",
};
