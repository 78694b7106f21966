import { FALLBACK_TITLE } from "../prompt.mts";
import { type Canvas, type Colour, type Point, rgb, WIDTH } from "./canvas.mts";
import { setLine, spell } from "./font.mts";

const MIDDLE = 140;
const MAX_WIDTH = 940;
const MAX_HEIGHT = 140;
const MAX_SCALE = 6.4;
/** From one baseline to the next, in the font's units. */
const LEADING = 17;
const INK = rgb("#fffaf0");

export function paintTitle(canvas: Canvas, title: string, accent: Colour): void {
  // A word too long for a line is broken, or it would shrink the title out of sight.
  const text = (spell(title) || spell(FALLBACK_TITLE)).replace(/\S{26}(?=\S{2})/g, "$& ");
  const { lines, scale } = layouts(text, 3)
    .map((each) => ({ lines: each, scale: scaleToFit(each) }))
    .reduce((best, each) => (each.scale > best.scale ? each : best));
  const height = heightOf(lines) * scale;
  const top = MIDDLE - height / 2;
  const paths = lines.flatMap((line, index) => centred(line, top + index * LEADING * scale, scale));
  canvas.stroke(paths, 0.52 * scale, INK);
  const rule = top + height + 32;
  canvas.stroke(
    [
      [
        { x: WIDTH / 2 - 36, y: rule },
        { x: WIDTH / 2 + 36, y: rule },
      ],
    ],
    1.2,
    accent,
  );
}

/** The words on one line, on two and so on, each time with lines as even as they can be. */
function layouts(whole: string, mostLines: number): string[][] {
  const byCount = new Map([[1, [whole]]]);
  for (let length = whole.length; length > 0; length--) {
    const lines = whole.match(new RegExp(`\\S.{0,${length - 1}}(?= |$)|\\S+`, "g")) ?? [];
    if (lines.length <= mostLines) byCount.set(lines.length, lines);
  }
  return [...byCount.values()];
}

const heightOf = (lines: string[]): number => 10 + (lines.length - 1) * LEADING;

function scaleToFit(lines: string[]): number {
  return Math.min(
    MAX_SCALE,
    MAX_HEIGHT / heightOf(lines),
    ...lines.map((line) => MAX_WIDTH / Math.max(1, setLine(line).width)),
  );
}

function centred(line: string, top: number, scale: number): Point[][] {
  const { paths, width } = setLine(line);
  return paths.map((path) => path.map(({ x, y }) => ({ x: WIDTH / 2 + (x - width / 2) * scale, y: top + y * scale })));
}
