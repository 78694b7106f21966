/**
 * Walks a document beside its schema. What can mean only one thing is tidied (`kind = "CLI "`, `id = 7`), and unknown
 * keys are reported and dropped, so that the schema goes on to find every other problem.
 */
import { z } from "zod";
import { isTable, type KeyPath, type Table } from "./problems.ts";

type Schema = z.core.$ZodType;

export type UnknownKeyListener = (path: KeyPath, known: string[]) => void;

/** The schemas that a value may match, without defaults, transforms and unions around them. */
function alternatives(schema: Schema): Schema[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap(alternatives);
  if (schema instanceof z.ZodPipe) return alternatives(schema.in instanceof z.ZodTransform ? schema.out : schema.in);
  const { def } = schema._zod;
  return "innerType" in def ? alternatives(def.innerType as Schema) : [schema];
}

function choices(schema: Schema | undefined): string[] {
  const values = (schema ? alternatives(schema) : []).flatMap((each) => [...(each._zod.values ?? [])]);
  return values.filter((value) => typeof value === "string");
}

function matchChoice(value: unknown, known: string[]): string | undefined {
  return typeof value === "string" ? known.find((each) => each === value.trim().toLowerCase()) : undefined;
}

/** The shape that the table's `kind` selects, or else the one that knows most of its keys. */
function bestShape(shapes: z.core.$ZodShape[], table: Table): z.core.$ZodShape | undefined {
  const kinded = shapes.filter((shape) => choices(shape.kind).length > 0);
  const fitting = kinded.length > 0 ? kinded.filter((shape) => matchChoice(table.kind, choices(shape.kind))) : shapes;
  const score = (shape: z.core.$ZodShape): number => Object.keys(table).filter((key) => key in shape).length;
  return fitting.toSorted((a, b) => score(b) - score(a))[0];
}

function conformTable(options: Schema[], table: Table, path: KeyPath, onUnknown: UnknownKeyListener): Table {
  const record = options.find((option) => option instanceof z.ZodRecord);
  const shapes = options.filter((option) => option instanceof z.ZodObject).map((option) => option.shape);
  const shape = bestShape(shapes, table);
  if (!shape && !record) return table;
  const entries = Object.entries(table).flatMap(([key, value]): [string, unknown][] => {
    const schema = shape && Object.hasOwn(shape, key) ? shape[key] : record?.valueType;
    if (schema) return [[key, conform(schema, value, onUnknown, [...path, key])]];
    onUnknown([...path, key], Object.keys(shape ?? {}));
    return [];
  });
  return Object.fromEntries(entries);
}

export function conform(schema: Schema, value: unknown, onUnknown: UnknownKeyListener, path: KeyPath = []): unknown {
  const options = alternatives(schema);
  if (isTable(value)) return conformTable(options, value, path, onUnknown);
  if (Array.isArray(value)) {
    const list = options.find((option) => option instanceof z.ZodArray);
    return list ? value.map((item, index) => conform(list.element, item, onUnknown, [...path, index])) : value;
  }
  const isInteger = typeof value === "bigint" || Number.isSafeInteger(value);
  if (isInteger && options.every((option) => option instanceof z.ZodString)) return String(value);
  return matchChoice(value, choices(schema)) ?? value;
}
