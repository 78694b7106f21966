/** A JSON Schema of sallyport.toml as it is written, which is before recipes are merged in and paths resolved. */
import { z } from "zod";
import { configSchema } from "#protocol/config/config.ts";

type JsonSchema = z.core.JSONSchema.JSONSchema;

const RECIPE: JsonSchema = { type: "string", description: "A shipped recipe, or a folder with a recipe.toml" };
const PATHS: JsonSchema = { type: "array", items: { type: "string" } };

function isSchema(value: unknown): value is JsonSchema {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function variants(schema: JsonSchema): JsonSchema[] {
  return (schema.oneOf ?? schema.anyOf)?.flatMap(variants) ?? [schema];
}

/** The recipe supplies whatever is left out, at any depth. */
function partial(schema: JsonSchema): JsonSchema {
  const isRequiredList = (key: string, value: unknown): boolean => key === "required" && Array.isArray(value);
  return JSON.parse(JSON.stringify(schema), (key, value: unknown) =>
    isRequiredList(key, value) ? undefined : value,
  ) as JsonSchema;
}

function asWritten(kind: JsonSchema): JsonSchema[] {
  const properties = { ...kind.properties, ...(kind.properties?.copy && { copy: PATHS }) };
  const inline = { ...kind, properties };
  return [
    inline,
    { ...partial({ ...kind, properties: { ...properties, recipe: RECIPE } }), required: ["id", "recipe"] },
  ];
}

export function configJsonSchema(): JsonSchema {
  const schema = z.toJSONSchema(configSchema, {
    io: "input",
    target: "draft-07",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      if (zodSchema instanceof z.ZodBigInt) jsonSchema.type = "integer";
    },
  });
  const agents = schema.properties?.agents;
  if (isSchema(agents) && isSchema(agents.items)) agents.items = { anyOf: variants(agents.items).flatMap(asWritten) };
  return { title: "sallyport.toml", ...schema };
}
