import { clamp, mix } from "../random.mts";

export const WIDTH = 1200;
export const HEIGHT = 675;

export type Colour = readonly [red: number, green: number, blue: number];
export interface Point {
  x: number;
  y: number;
}

export function rgb(hex: string): Colour {
  const bits = Number.parseInt(hex.slice(1), 16);
  return [bits >> 16, (bits >> 8) & 255, bits & 255];
}

export function blend(from: Colour, to: Colour, share: number): Colour {
  return [mix(from[0], to[0], share), mix(from[1], to[1], share), mix(from[2], to[2], share)];
}

/** Shapes are anti-aliased by painting each edge pixel with the share of it that is covered. */
export class Canvas {
  readonly pixels = new Float32Array(WIDTH * HEIGHT * 3);

  /** `x` and `y` are whole numbers. Whatever falls outside the picture is dropped. */
  paint(x: number, y: number, colour: Colour, opacity: number): void {
    if (opacity <= 0 || x < 0 || x >= WIDTH || y < 0 || y >= HEIGHT) return;
    const { pixels } = this;
    const at = (y * WIDTH + x) * 3;
    pixels[at] = mix(pixels[at] ?? 0, colour[0], opacity);
    pixels[at + 1] = mix(pixels[at + 1] ?? 0, colour[1], opacity);
    pixels[at + 2] = mix(pixels[at + 2] ?? 0, colour[2], opacity);
  }

  fillRow(y: number, colour: Colour): void {
    const row = this.pixels.subarray(y * WIDTH * 3, (y + 1) * WIDTH * 3);
    row.set(colour);
    for (let filled = 3; filled < row.length; filled *= 2) row.copyWithin(filled, 0, filled);
  }

  colourAt(x: number, y: number): Colour {
    const at = (y * WIDTH + Math.min(WIDTH - 1, Math.max(0, x))) * 3;
    return [this.pixels[at] ?? 0, this.pixels[at + 1] ?? 0, this.pixels[at + 2] ?? 0];
  }

  /** Paints around a centre, with an opacity that depends on the distance from it. */
  radial(centre: Point, reach: number, colour: Colour, opacity: (distance: number) => number): void {
    for (let y = Math.max(0, Math.floor(centre.y - reach)); y <= centre.y + reach; y++) {
      for (let x = Math.floor(centre.x - reach); x <= centre.x + reach; x++) {
        const distance = Math.sqrt((x - centre.x) ** 2 + (y - centre.y) ** 2);
        if (distance < reach) this.paint(x, y, colour, opacity(distance));
      }
    }
  }

  disc(centre: Point, radius: number, colour: Colour, opacity = 1): void {
    this.radial(centre, radius + 1, colour, (distance) => opacity * clamp(radius + 0.5 - distance));
  }

  glow(centre: Point, reach: number, colour: Colour, opacity: number): void {
    this.radial(centre, reach, colour, (distance) => {
      const nearness = 1 - distance / reach;
      return opacity * nearness * nearness * nearness;
    });
  }

  /** An upright shape, symmetric about `top.x`, whose half-width changes evenly from top to bottom. */
  taper(top: Point, height: number, [upper, lower]: [number, number], colour: Colour): void {
    for (let y = Math.round(top.y); y < Math.round(top.y + height); y++) {
      const half = mix(upper, lower, clamp((y - top.y) / height));
      for (let x = Math.floor(top.x - half); x <= top.x + half + 1; x++) {
        this.paint(x, y, colour, clamp(half + 0.5 - Math.abs(x - top.x)));
      }
    }
  }

  /** Lines with round ends. Where they overlap, a pixel is still painted only once. */
  stroke(paths: Point[][], radius: number, colour: Colour, opacity = 1): void {
    const coverage = new Map<number, number>();
    for (const path of paths) {
      path.forEach((from, index) => coverSegment(coverage, from, path[index + 1] ?? from, radius));
    }
    for (const [at, share] of coverage) this.paint(at % WIDTH, Math.floor(at / WIDTH), colour, share * opacity);
  }
}

function coverSegment(coverage: Map<number, number>, from: Point, to: Point, radius: number): void {
  const dx = to.x - from.x;
  const dy = to.y - from.y;
  const reach = radius + 1;
  const right = Math.min(WIDTH - 1, Math.max(from.x, to.x) + reach);
  for (let y = Math.floor(Math.min(from.y, to.y) - reach); y <= Math.max(from.y, to.y) + reach; y++) {
    for (let x = Math.max(0, Math.floor(Math.min(from.x, to.x) - reach)); x <= right; x++) {
      const along = clamp(((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy || 1));
      const share = clamp(radius + 0.5 - Math.sqrt((x - from.x - along * dx) ** 2 + (y - from.y - along * dy) ** 2));
      if (share > 0 && share > (coverage.get(y * WIDTH + x) ?? 0)) coverage.set(y * WIDTH + x, share);
    }
  }
}
