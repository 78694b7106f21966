const MAX_HELD_CHARS = 64 * 1024;

/** Trims a stream of text, so that streamed pieces add up to the reply. Spaces are held until more text follows. */
export async function* trimmed(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  let begun = false;
  let held = "";
  for await (const piece of pieces) {
    const text: string = begun ? piece : piece.trimStart();
    begun ||= text !== "";
    const ready = held.length > MAX_HELD_CHARS ? text : text.trimEnd();
    if (ready === "") {
      held += text;
    } else {
      yield held + ready;
      held = text.slice(ready.length);
    }
  }
}
