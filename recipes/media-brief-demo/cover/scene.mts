import type { Random } from "../random.mts";
import type { Canvas, Colour, Point } from "./canvas.mts";

/** The row where the far shore meets the water. */
export const HORIZON = 480;

/** Every zenith is dark, so that the title can always be read. */
export const PALETTES = [
  { name: "at sunset", zenith: "#141a46", sky: "#7a3b78", haze: "#f2766b", glow: "#ffd08a", land: "#120f2b" },
  { name: "at dawn", zenith: "#0b2545", sky: "#2f6f8f", haze: "#f0ad8e", glow: "#ffe6b0", land: "#08182b" },
  { name: "in the afterglow", zenith: "#1f1033", sky: "#8c2f4f", haze: "#f5803e", glow: "#ffd877", land: "#190b1f" },
  { name: "at twilight", zenith: "#0e1440", sky: "#4a479c", haze: "#e08bb5", glow: "#ffdcc2", land: "#0b0e2c" },
  { name: "in northern light", zenith: "#06202e", sky: "#14666e", haze: "#8fcfa8", glow: "#fdf3bd", land: "#04161f" },
] as const;

export interface Scene {
  canvas: Canvas;
  random: Random;
  colours: Record<"zenith" | "sky" | "haze" | "glow" | "land", Colour>;
  sun: Point;
  /** The side that the headland is on: -1 for the left, 1 for the right. The sun is on the other. */
  side: number;
}
