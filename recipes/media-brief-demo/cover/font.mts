import type { Point } from "./canvas.mts";

/**
 * Capitals drawn with one pen, 10 units high, with y running down. A `|` lifts the pen. Two numbers
 * are a point; six are an arc: its centre, its two radii, and its first and last angle in degrees.
 */
const OUTLINES: Record<string, string> = {
  A: "0,10 4,0 8,10|1.3,6.8 6.7,6.8",
  B: "0,4.6 2.9,2.3,2.3,2.3,90,-90 0,0 0,10 3.2,7.3,2.7,2.7,90,-90 0,4.6",
  C: "5,5,5,5.1,-48,-312",
  D: "0,0 2.8,5,5,5,-90,90 0,10 0,0",
  E: "5.4,0 0,0 0,10 5.4,10|0,4.8 4.8,4.8",
  F: "5.3,0 0,0 0,10|0,4.8 4.7,4.8",
  G: "5,5,5,5.1,-48,-270 5,5.4,4.4,4.7,90,0 5.6,5.4",
  H: "0,0 0,10|7,0 7,10|0,4.8 7,4.8",
  I: "0,0 0,10",
  J: "4.6,0 2.2,7.6,2.4,2.5,0,155",
  K: "0,0 0,10|6,0 0,6|2,4 6.5,10",
  L: "0,0 0,10 5.1,10",
  M: "0,10 0,0 4.6,8 9.2,0 9.2,10",
  N: "0,10 0,0 7.3,10 7.3,0",
  O: "4.9,5,4.9,5.1,0,360",
  P: "0,10 0,0 3,2.8,2.8,2.8,-90,90 0,5.6",
  Q: "4.9,5,4.9,5.1,0,360|6,6.8 9.6,10.4",
  R: "0,10 0,0 3,2.7,2.7,2.7,-90,90 0,5.4|2.9,5.4 6.1,10",
  S: "3,2.35,2.7,2.45,-28,-250 3,7.45,3,2.65,-68,158",
  T: "0,0 7,0|3.5,0 3.5,10",
  U: "0,0 3.5,6.6,3.5,3.5,180,0 7,0",
  V: "0,0 3.9,10 7.8,0",
  W: "0,0 2.9,10 6,0.4 9.1,10 12,0",
  X: "0.2,0 7,10|6.8,0 0,10",
  Y: "0,0 3.6,5.6 7.2,0|3.6,5.6 3.6,10",
  Z: "0.3,0 6.6,0 0,10 6.7,10",
  0: "3.2,5,3.2,5.1,0,360",
  1: "0,1.6 2.4,0 2.4,10",
  2: "3,2.8,2.8,2.9,-170,38 0,10 6,10",
  3: "2.9,2.3,2.5,2.4,-160,90 2.9,7.4,2.9,2.7,-90,165",
  4: "5.2,10 5.2,0 0,7.2 6.8,7.2",
  5: "5.4,0 1.2,0 2.7,6.9,3.2,3.2,-130,148",
  6: "4.2,0 3.1,7,3.1,3.1,212,-148",
  7: "0,0 6,0 1.8,10",
  8: "3,2.3,2.5,2.4,0,360|3,7.4,3,2.7,0,360",
  9: "2,10 3.1,3,3.1,3.1,32,-328",
  ".": "0.2,9.8,0.2,0.2,0,360",
  "…": "0.2,9.8,0.2,0.2,0,360|2.8,9.8,0.2,0.2,0,360|5.4,9.8,0.2,0.2,0,360",
  ",": "0.7,9.5 0,11.5",
  ":": "0.2,3.8,0.2,0.2,0,360|0.2,9.8,0.2,0.2,0,360",
  ";": "0.7,3.8,0.2,0.2,0,360|0.7,9.5 0,11.5",
  "!": "0.2,0 0.2,6.8|0.2,9.8,0.2,0.2,0,360",
  "?": "2.5,2.4,2.5,2.5,-170,65 2.5,5.5 2.5,6.9|2.5,9.8,0.2,0.2,0,360",
  "'": "0.5,-0.2 0,2.4",
  '"': "0,0 0,2.4|2,0 2,2.4",
  "-": "0,5.6 3.4,5.6",
  _: "0,11 5,11",
  "+": "0,5.4 5,5.4|2.5,2.9 2.5,7.9",
  "=": "0,4 5,4|0,7 5,7",
  "/": "0,10.5 4,-0.5",
  "(": "5,5,5,7.5,-128,-232",
  ")": "-3,5,5,7.5,-52,52",
  "%": "0.6,10 7.4,0|1.6,1.9,1.6,1.9,0,360|6.4,8.1,1.6,1.9,0,360",
  "#": "1.2,10 2.8,0|4.4,10 6,0|0.4,3.2 7.2,3.2|0,6.8 6.8,6.8",
  $: "2.8,2.8,2.4,2.1,-28,-250 2.8,7.1,2.7,2.3,-68,158|2.8,-0.8 2.8,10.8",
  "&": "7.8,10 3.4,1.9,1.9,2,145,410 2.8,7.4,2.8,2.7,235,50 7.4,5.8",
};

/** Characters that have no decomposition into those above. */
const STAND_INS: Record<string, string> = {
  Æ: "AE",
  Œ: "OE",
  Ø: "O",
  Ł: "L",
  Đ: "D",
  Ð: "D",
  Þ: "TH",
  "‘": "'",
  "’": "'",
  "“": '"',
  "”": '"',
  "–": "-",
  "—": "-",
};

const TRACKING = 3.3;
const SPACE = 4;
/** Slanted and open sides bring space of their own, so their neighbours stand closer. */
const OPEN_LEFT = "AJTVWY'";
const OPEN_RIGHT = "AFLPTVWY'";
const KERNING = 0.7;

/** The text as far as this font can spell it, or nothing if that would lose a letter. */
export function spell(text: string): string {
  const capitals = text
    .toUpperCase()
    .replace(/[^…]+/g, (part) => part.normalize("NFKD"))
    .replace(/\p{M}/gu, "");
  const characters = Array.from(capitals.replace(/./gu, (each) => STAND_INS[each] ?? each));
  if (characters.some((each) => !OUTLINES[each] && /\p{L}/u.test(each))) return "";
  return characters
    .map((each) => (OUTLINES[each] ? each : " "))
    .join("")
    .replace(/ +/g, " ")
    .trim();
}

/** The pen's paths for one line of spelt text, in the font's units. */
export function setLine(text: string): { paths: Point[][]; width: number } {
  const paths: Point[][] = [];
  let left = 0;
  for (const character of text) {
    const glyph = OUTLINES[character]?.split("|").map((path) => path.split(" ").flatMap(trace)) ?? [];
    if (left > 0 && OPEN_LEFT.includes(character)) left -= KERNING;
    paths.push(...glyph.map((path) => path.map(({ x, y }) => ({ x: x + left, y }))));
    left += TRACKING + (character === " " ? SPACE : Math.max(...glyph.flat().map(({ x }) => x)));
    if (OPEN_RIGHT.includes(character)) left -= KERNING;
  }
  return { paths, width: left - TRACKING };
}

function trace(numbers: string): Point[] {
  const [x = 0, y = 0, across, down = 0, first = 0, last = 0] = numbers.split(",").map(Number);
  if (across === undefined) return [{ x, y }];
  const steps = Math.ceil(Math.abs(last - first) / 10);
  return Array.from({ length: steps + 1 }, (_, step) => {
    const angle = ((first + ((last - first) * step) / steps) * Math.PI) / 180;
    return { x: x + across * Math.cos(angle), y: y + down * Math.sin(angle) };
  });
}
