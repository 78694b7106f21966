import { crc32, deflateSync } from "node:zlib";
import { type Canvas, HEIGHT, WIDTH } from "./canvas.mts";

const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");
/** The row filter that stores each byte as its difference from the one above. */
const FILTER_UP = 2;

export function encodePng(canvas: Canvas): Buffer {
  const bytes = new Uint8ClampedArray(canvas.pixels);
  const stride = WIDTH * 3;
  const rows = new Uint8Array((stride + 1) * HEIGHT);
  for (let y = 0, from = 0, to = 0; y < HEIGHT; y++) {
    rows[to++] = FILTER_UP;
    for (let x = 0; x < stride; x++, from++)
      rows[to++] = (bytes[from] ?? 0) - (y > 0 ? (bytes[from - stride] ?? 0) : 0);
  }
  // 8 bits a channel, RGB, and no interlacing.
  const header = Buffer.concat([uint32(WIDTH), uint32(HEIGHT), Buffer.from([8, 2, 0, 0, 0])]);
  const data = deflateSync(rows, { level: 4 });
  return Buffer.concat([SIGNATURE, chunk("IHDR", header), chunk("IDAT", data), chunk("IEND", Buffer.alloc(0))]);
}

function chunk(type: string, data: Buffer): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
