import mime from "mime/lite";
import { escapeMarkdown } from "../markdown/render.ts";
import { MIB, sizeInWords, tailOf } from "../text.ts";
import type { Attachment } from "./channel.ts";

export { MIB };

/** Markdown that stands for a file which cannot be attached. */
export function fileLink({ name, type, size, url }: Attachment): string {
  return `${escapeMarkdown(tailOf(name, 200))} (${escapeMarkdown(type.slice(0, 100))}, ${sizeInWords(size)}): <${url}>`;
}

/** What to say in a file's place: its link, or that it is gone. */
export function standIn(file: Attachment, content: Blob | undefined): string {
  return content ? fileLink(file) : `${escapeMarkdown(tailOf(file.name, 200))} expired before it could be sent.`;
}

/** Without its folders, which platforms refuse or strip. */
export function baseName(file: Attachment): string {
  return file.name.slice(file.name.lastIndexOf("/") + 1);
}

export function asFile(file: Attachment, content: Blob): File {
  return new File([content], baseName(file), { type: file.type });
}

/** For a file that arrives without a name. Many programs go by the ending. */
export function nameForType(stem: string, type: string | undefined): string {
  return `${stem}.${mime.getExtension(type ?? "") ?? "bin"}`;
}
