import type { Attachment, Reply } from "./channel.ts";

export type Buttons = NonNullable<Reply["buttons"]>;

export interface TextPart {
  text: string;
  buttons?: Buttons;
}

export type Part<Text = TextPart> = Text | { file: Attachment };

/** The texts, with the buttons under the last of them, and then a part for each file. */
export function partsOf<Text extends object>(texts: Text[], { attachments, buttons }: Reply): Part<Text>[] {
  const last = buttons?.length ? texts.length - 1 : undefined;
  return [
    ...texts.map((text, index) => (index === last ? { ...text, buttons } : text)),
    ...attachments.map((file) => ({ file })),
  ];
}
