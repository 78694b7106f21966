// The near part of the picture: a headland with pines and a lighthouse, a boat, and birds.
import { clamp, ease, mix, noise } from "../random.mts";
import { blend, HEIGHT, type Point, rgb, WIDTH } from "./canvas.mts";
import { crags } from "./distance.mts";
import { HORIZON, type Scene } from "./scene.mts";

const LAMP = rgb("#fff3c9");

export function paintHeadland(scene: Scene, withLighthouse: boolean): void {
  const { canvas, random, colours, side } = scene;
  const offset = random.between(0, 1000);
  const reach = random.between(470, 540);
  const groundAt = (inset: number): Point => ({
    x: side < 0 ? inset : WIDTH - 1 - inset,
    y: HEIGHT + 36 - 150 * ease(reach + 60, 230, inset) - 62 * crags(inset / 75, offset),
  });
  if (withLighthouse) paintLighthouse(scene, groundAt(240));
  for (let inset = 0; inset < reach + 60; inset++) {
    const { x, y: top } = groundAt(inset);
    for (let y = Math.floor(top); y < HEIGHT; y++) canvas.paint(x, y, colours.land, clamp(y + 1 - top));
  }
  const treeLine = withLighthouse ? 150 : 340;
  for (let inset = 4; inset < treeLine; inset += random.between(14, 38)) {
    paintPine(
      scene,
      groundAt(inset),
      random.between(0.65, 1.1) * mix(withLighthouse ? 135 : 210, 55, inset / treeLine),
    );
  }
}

function paintPine({ canvas, random, colours }: Scene, foot: Point, height: number): void {
  canvas.taper({ x: foot.x, y: foot.y - height }, height + 10, [0, 2.5], colours.land);
  for (let down = 4; down < height * 0.84; down += 4 + down / 22) {
    const top = { x: foot.x + random.between(-1.2, 1.2), y: foot.y - height + down };
    canvas.taper(top, 7 + down / 9, [0, (3 + down * 0.2) * random.between(0.75, 1.15)], colours.land);
  }
}

function paintLighthouse(scene: Scene, foot: Point): void {
  const { canvas, colours, side } = scene;
  const above = (height: number, across = 0): Point => ({ x: foot.x + across, y: foot.y - height });
  const lamp = above(163);
  for (let along = 0; along < 760; along++) {
    const spread = 6 + along * 0.085;
    const centre = lamp.y - along * 0.05;
    for (let y = Math.floor(centre - spread); y <= centre + spread; y++) {
      canvas.paint(
        lamp.x - side * along,
        y,
        LAMP,
        0.7 * (1 - along / 760) ** 2 * ease(spread, spread * 0.4, Math.abs(y - centre)),
      );
    }
  }
  const whitewash = blend(blend(LAMP, colours.haze, 0.35), colours.sky, 0.2);
  const band = blend(rgb("#b5323c"), colours.land, 0.35);
  for (let down = 0; down < 170; down++) {
    const half = 13 + down * 0.062;
    const { y } = above(150 - down);
    for (let across = -Math.ceil(half); across <= half + 1; across++) {
      const shade = 0.8 * ease(-0.9, 0.9, (side * across) / half);
      const colour = blend(Math.floor(down / 30) % 2 ? band : whitewash, colours.land, shade);
      canvas.paint(foot.x + across, Math.round(y), colour, clamp(half + 0.5 - Math.abs(across)));
    }
  }
  canvas.taper(above(174), 22, [10, 10], LAMP);
  canvas.taper(above(152), 7, [20, 14], colours.land);
  canvas.taper(above(188), 15, [1, 15], colours.land);
  canvas.disc(above(190), 2.4, colours.land);
  const bars = [-10, 10].map((across) => [above(174, across), above(152, across)]);
  const posts = [-19, -13, -6, 0, 6, 13, 19].map((across) => [above(159, across), above(152, across)]);
  canvas.stroke([...bars, ...posts, [above(159, -19), above(159, 19)]], 0.6, colours.land);
  for (const height of [110, 50]) canvas.taper(above(height, -side * 3), 9, [2, 2], colours.glow);
  canvas.glow(lamp, 80, LAMP, 0.8);
}

export function paintBoat({ canvas, random, colours, sun, side }: Scene): void {
  const x = sun.x + side * random.between(70, 130);
  const y = Math.round(HORIZON + random.between(52, 72));
  for (let up = 0; up < 50; up++) {
    const slack = 1 - (up / 50) ** 1.4;
    const sway = 7 * (noise(up / 1.7, x) - 0.5);
    for (let across = -26; across <= 26; across++) {
      const sail =
        clamp(Math.min(across, 21 * slack - across)) + clamp(Math.min(-across - 1.5, 19 * slack - 4 + across));
      canvas.paint(Math.round(x + across), y - 8 - up, colours.land, 0.92 * sail);
      canvas.paint(Math.round(x + across + sway), y + 1 + up, colours.land, 0.35 * sail * slack);
    }
  }
  canvas.taper({ x, y: y - 60 }, 55, [0.5, 0.7], colours.land);
  canvas.taper({ x: x + 2, y: y - 6 }, 7, [24, 17], colours.land);
}

export function paintBirds({ canvas, random, colours, sun, side }: Scene): void {
  for (let count = 0; count < 5; count++) {
    const x = sun.x - side * (40 + count * 28 + random.between(0, 16));
    const y = sun.y - random.between(25, 75);
    const span = random.between(5, 9);
    const lift = random.between(0.1, 0.5);
    const wings = [-1, 1].map((wing) => [
      { x, y },
      { x: x + wing * span * 0.45, y: y - span * 0.38 },
      { x: x + wing * span, y: y - span * lift },
    ]);
    canvas.stroke(wings, 0.75, colours.land, 0.8);
  }
}
