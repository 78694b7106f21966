/** What a person in a chat would see of a text. */
/* oxlint-disable no-control-regex -- control characters are this file's subject */

/** The sequences of ECMA-48: a control sequence, a control string that ends on its line, and the short ones. */
const ESCAPE = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]/g;
const CONTROL = /[^\P{Cc}\t\n\r]/gu;

/** Without the colours, cursor moves and bells that a program prints for a terminal. */
export function withoutEscapes(text: string): string {
  return text.replace(ESCAPE, "").replace(CONTROL, "");
}

export function isBlank(text: string): boolean {
  return !/[^\s\p{Default_Ignorable_Code_Point}]/u.test(text);
}
