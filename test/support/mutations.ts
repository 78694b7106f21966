/** Well-formed JSON with a few of its parts changed, which reaches deeper into a parser than noise does. */
import * as fc from "fast-check";

const ODD_TEXTS = ["", " ", "__proto__", "constructor", "../..", "%", "\0", "\ud800", "!", "<@", "x".repeat(70_000)];
const ODD_VALUES = [undefined, null, true, {}, [], [null], 0, -1, 0.5, 2 ** 53, 1e308, ...ODD_TEXTS];

type Holder = Record<string, unknown>;

function placesIn(value: unknown): [Holder, string][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[value as Holder, key], ...placesIn(inner)]);
}

function changed<Value>(sample: Value, changes: [place: number, value: unknown][]): Value {
  const copy = structuredClone(sample);
  const places = placesIn(copy);
  for (const [index, value] of changes) places[index]![0][places[index]![1]] = value;
  return copy;
}

export function mutationsOf<Value>(sample: Value): fc.Arbitrary<Value> {
  const replacement = fc.oneof(
    { weight: 4, arbitrary: fc.constantFrom(...ODD_VALUES) },
    { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 2 }) },
    { weight: 1, arbitrary: fc.string({ unit: "binary" }) },
  );
  const change = fc.tuple(fc.noBias(fc.nat(placesIn(sample).length - 1)), replacement);
  return fc.array(change, { minLength: 1, maxLength: 3 }).map((changes) => changed(sample, changes));
}

/** A copy for each of the sample's parts, with `value` in that part's place. */
export function withEachPartAs<Value>(sample: Value, value: unknown): Value[] {
  return placesIn(sample).map((_, place) => changed(sample, [[place, value]]));
}

/** Quick by default. `SEED` and `RUNS` in the environment try more. */
export function fuzzing(runs: number) {
  return { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? runs), endOnFailure: true };
}
