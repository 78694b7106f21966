import type { Prompt } from "../prompt.mts";
import { seededRandom } from "../random.mts";
import { Canvas, rgb, WIDTH } from "./canvas.mts";
import { paintMountains, paintSky, paintWater } from "./distance.mts";
import { paintBirds, paintBoat, paintHeadland } from "./foreground.mts";
import { encodePng } from "./png.mts";
import { PALETTES, type Scene } from "./scene.mts";
import { paintTitle } from "./title.mts";

const SEASIDE = /\b(lighthouse|harbou?r|port|sea|ocean|coast|sail|ship|beacon|island)s?\b/i;

export function paintCover(prompt: Prompt): { png: Buffer; subject: string; colours: string[] } {
  const random = seededRandom(`cover ${prompt.text}`);
  const { name, zenith, sky, haze, glow, land } = random.pick(PALETTES);
  const side = random.pick([-1, 1]);
  const withLighthouse = random.pick([true, false, false]) || SEASIDE.test(prompt.text);
  const scene: Scene = {
    canvas: new Canvas(),
    random,
    colours: { zenith: rgb(zenith), sky: rgb(sky), haze: rgb(haze), glow: rgb(glow), land: rgb(land) },
    sun: { x: WIDTH / 2 - side * random.between(110, 250), y: random.between(355, 385) },
    side,
  };
  paintSky(scene);
  paintMountains(scene);
  paintWater(scene);
  paintBoat(scene);
  paintBirds(scene);
  paintHeadland(scene, withLighthouse);
  paintTitle(scene.canvas, prompt.title, scene.colours.glow);
  return {
    png: encodePng(scene.canvas),
    subject: `${withLighthouse ? "A lighthouse" : "A mountain lake"} ${name}`,
    colours: [zenith, sky, haze, glow],
  };
}
