/** Joins small chunks. Each write to a stream has a cost of its own, which for a small chunk is more than that of its bytes. */
export async function* inLargePieces(source: AsyncIterable<Buffer>, leastBytes: number): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of source) {
    pieces.push(piece);
    if ((size += piece.length) < leastBytes) continue;
    size = 0;
    yield Buffer.concat(pieces.splice(0));
  }
  if (size > 0) yield Buffer.concat(pieces);
}
