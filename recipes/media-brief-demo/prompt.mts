export interface Prompt {
  /** The text with its white space made regular, so that a final newline changes no file. */
  text: string;
  title: string;
  words: number;
}

export const FALLBACK_TITLE = "Media brief";
const TITLE_LENGTH = 72;

export function readPrompt(raw: string): Prompt {
  const text = raw.normalize("NFC").replace(/\r\n?/g, "\n").trim();
  return { text, title: titleOf(text), words: text.match(/\S+/g)?.length ?? 0 };
}

/** The first sentence of the first line that says something, without Markdown's marks. */
function titleOf(text: string): string {
  const line = text.split("\n").find((each) => !/^\s*(```|~~~)/.test(each) && /[\p{L}\p{N}]/u.test(each)) ?? "";
  const plain = line
    .slice(0, 1000)
    .replace(/^[\s#>*+-]+/, "")
    .replace(/!?\[([^\]]*)\]\([^)]*\)/g, "$1")
    .replace(/[*`~]|\b_+|_+\b/g, "")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  const sentence = /^.{12,}?[.!?](?= )/u.exec(plain)?.[0] ?? plain;
  return shorten(sentence.replace(/(?<!\.)\.$/, ""), TITLE_LENGTH) || FALLBACK_TITLE;
}

/** Cuts between words where there is a space nearby, and never inside a character. */
export function shorten(text: string, length: number): string {
  if (text.length <= length) return text;
  const cut = new Intl.Segmenter("en").segment(text.slice(0, length + 64)).containing(length)?.index ?? length;
  const space = text.lastIndexOf(" ", cut);
  return `${text.slice(0, space > length - 20 ? space : cut).replace(/[,;: ]$/, "")}…`;
}

export const escapeMarkdown = (text: string): string => text.replace(/[\\`*_~[\]<>&#|]/g, "\\$&");
