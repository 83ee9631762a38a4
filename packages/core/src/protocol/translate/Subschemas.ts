/** Where JSON Schema nests schemas, as opposed to data (`const`, `default`) or names (the keys of `properties`). */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "../JsonRpc.ts"
import { mapValues, within } from "./Edit.ts"

const byName = ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]
const inPlace = [
  "allOf",
  "anyOf",
  "oneOf",
  "not",
  "if",
  "then",
  "else",
  "items",
  "prefixItems",
  "additionalItems",
  "unevaluatedItems",
  "contains",
  "additionalProperties",
  "unevaluatedProperties",
  "propertyNames",
  "contentSchema"
]

/** Edits each schema directly under this one. `name` is its key, under the keywords that have keys. */
export const map = (
  schema: JsonObject,
  edit: (subschema: JsonObject, keyword: string, name?: string) => JsonObject
): JsonObject =>
  Object.keys(schema).reduce((edited, keyword) => {
    if (inPlace.includes(keyword)) return within(edited, keyword, (subschema) => edit(subschema, keyword))
    if (!byName.includes(keyword)) return edited
    return within(edited, keyword, (named) =>
      mapValues(named, (subschema, name) =>
        Predicate.isObject(subschema) ? edit(subschema, keyword, name) : subschema
      )
    )
  }, schema)
