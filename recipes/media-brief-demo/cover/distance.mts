// The far part of the picture: sky, mountains, and the water that mirrors both.
import { clamp, ease, mix, noise } from "../random.mts";
import { blend, HEIGHT, rgb, WIDTH } from "./canvas.mts";
import { HORIZON, type Scene } from "./scene.mts";

const WHITE = rgb("#fffdf4");
const RANGES = 4;

export function paintSky(scene: Scene): void {
  const { canvas, random, colours, sun } = scene;
  for (let y = 0; y < HORIZON; y++) {
    const upper = blend(colours.zenith, colours.sky, ease(-40, 300, y));
    const colour = blend(blend(upper, colours.haze, ease(170, 410, y)), colours.glow, ease(320, 520, y));
    canvas.fillRow(y, colour);
  }
  for (let count = 0; count < 260; count++) {
    const star = { x: random.between(0, WIDTH), y: random.between(0, 280) };
    canvas.disc(star, 0.4 + random.between(0, 1) ** 6, WHITE, random.between(0.2, 0.8) * ease(280, 20, star.y));
  }
  canvas.glow(sun, 340, colours.glow, 0.85);
  canvas.glow(sun, 130, WHITE, 0.7);
  canvas.disc(sun, random.between(36, 46), WHITE);
  paintClouds(scene);
}

function paintClouds({ canvas, random, colours, sun }: Scene): void {
  const offset = random.between(0, 1000);
  const shaded = blend(colours.sky, colours.haze, 0.55);
  for (let y = 215; y < 400; y++) {
    const band = ease(215, 280, y) * ease(400, 340, y);
    for (let x = 0; x < WIDTH; x++) {
      const broad = noise(offset + x / 260, y / 17 + x / 700);
      if (broad < 0.42) continue;
      const density = 0.72 * broad + 0.28 * noise(offset + x / 60, y / 5 + x / 200);
      const lit = blend(shaded, colours.glow, ease(760, 0, Math.abs(x - sun.x)) * 0.7 + 0.2);
      canvas.paint(x, y, lit, 0.6 * band * ease(0.58, 0.82, density));
    }
  }
}

/** A rocky outline in [0, 1]: straight-sided peaks, with smaller ones upon them. */
export function crags(x: number, offset: number): number {
  let height = 0;
  for (let octave = 0, size = 1; octave < 6; octave++, size *= 2.1) {
    const at = x * size + offset;
    const left = Math.floor(at);
    height += (0.52 * mix(noise(left, octave), noise(left + 1, octave), at - left)) / size;
  }
  return height;
}

export function paintMountains({ canvas, random, colours, sun }: Scene): void {
  for (let range = 0; range < RANGES; range++) {
    const nearness = range / (RANGES - 1);
    const offset = random.between(0, 1000);
    const rock = blend(blend(colours.haze, colours.sky, 0.55 + 0.45 * nearness), colours.land, 0.62 * nearness);
    const outline = (x: number): number => {
      // The ranges part below the sun, so it is never hidden.
      const valley = mix(0.5 - 0.75 * nearness, 1, ease(0, 430, Math.abs(x - sun.x)));
      return HORIZON - mix(215, 70, nearness) * valley * (0.15 + crags(x / mix(135, 170, nearness), offset));
    };
    for (let x = 0; x < WIDTH; x++) {
      const top = outline(x);
      const sunlit = ease(420, 0, Math.abs(x - sun.x));
      const face = blend(rock, colours.haze, 0.4 * sunlit);
      const mist = blend(
        blend(face, colours.haze, mix(0.75, 0.2, nearness)),
        colours.glow,
        0.35 * sunlit * (1 - nearness),
      );
      for (let y = Math.floor(top); y < HORIZON; y++) {
        canvas.paint(x, y, blend(face, mist, ease(mix(330, 430, nearness), HORIZON, y)), clamp(y + 1 - top));
      }
    }
  }
}

export function paintWater({ canvas, random, colours, sun }: Scene): void {
  const offset = random.between(0, 1000);
  const deep = blend(colours.zenith, colours.sky, 0.25);
  for (let y = HORIZON; y < HEIGHT; y++) {
    const nearness = (y - HORIZON) / (HEIGHT - HORIZON);
    // Waves grow wider and further apart as they come nearer.
    const row = 62 * Math.log(1 + 3 * nearness);
    for (let x = 0; x < WIDTH; x++) {
      const across = offset + (x - sun.x) / (26 + 60 * nearness);
      const wave = noise(across, row) - 0.5;
      const mirrored = Math.round(HORIZON - 1 - (y - HORIZON) * (1.15 + 0.22 * wave));
      canvas.paint(x, y, canvas.colourAt(Math.round(x + wave * (4 + 36 * nearness)), mirrored), 1);
      const path = ease(60 + 130 * nearness, 0, Math.abs(x - sun.x));
      canvas.paint(x, y, colours.haze, 0.6 * path);
      canvas.paint(x, y, deep, (0.2 + 0.55 * nearness + 0.1 * wave) * (1 - 0.6 * path));
      if (path > 0)
        canvas.paint(x, y, colours.glow, path * ease(0.5, 0.85, noise(across * 2.3, row * 1.2)) * (1 - 0.5 * nearness));
    }
  }
  for (let x = 0; x < WIDTH; x++) canvas.paint(x, HORIZON, colours.glow, 0.35 * noise(offset + x / 90, 0));
}
