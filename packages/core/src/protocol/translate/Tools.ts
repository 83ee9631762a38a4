/**
 * Tool definitions and their results. A client checks one against the other, so they change together: both lose their
 * structure where the revision has none, and both go under `result` where it allows only objects.
 */
import * as Predicate from "effect/Predicate"
import { fieldsOf } from "../Envelope.ts"
import type { JsonObject } from "../JsonRpc.ts"
import { newest, type Revision } from "../Revision.ts"
import * as Verbatim from "../Verbatim.ts"
import * as Content from "./Content.ts"
import { itemsOf, mapValues, omit, set, within } from "./Edit.ts"
import * as Subschemas from "./Subschemas.ts"

/** A schema as it must read once it lies at `pointer`. One with an `$id` is its own root and moves freely. */
const moved = (schema: JsonObject, pointer: string): JsonObject => {
  if (typeof schema.$id === "string") return schema
  const { $ref } = schema
  const local = typeof $ref === "string" && ($ref === "#" || $ref.startsWith("#/"))
  return Subschemas.map(local ? set(schema, "$ref", pointer + $ref.slice(1)) : schema, (sub) => moved(sub, pointer))
}

const holding = (result: JsonObject): JsonObject => ({ type: "object", properties: { result }, required: ["result"] })

const objectRooted = (schema: JsonObject): JsonObject => {
  if (schema.type === "object") return schema
  const dialect = schema.$schema === undefined ? {} : { $schema: schema.$schema }
  const inner = omit(schema, ["$schema"])
  if (schema.type !== undefined && !itemsOf(schema.type).includes("object")) {
    return { ...dialect, ...holding(moved(inner, "#/properties/result")) }
  }
  // A result is translated without its schema at hand, and is wrapped only if it is no object. So allow both forms.
  return { ...dialect, type: "object", anyOf: [moved(inner, "#/anyOf/0"), holding({ $ref: "#/anyOf/0" })] }
}

const withoutBooleans = (schema: JsonObject): JsonObject =>
  within(schema, "properties", (properties) =>
    mapValues(properties, (property) => (property === true ? {} : property === false ? { not: {} } : property))
  )

/** A tool in `tools/list` or in a sampling request. */
export const definition = (tool: JsonObject, { features }: Revision): JsonObject => {
  if (features.anySchema) return tool
  const shaped = within(tool, "inputSchema", withoutBooleans)
  return features.structuredContent
    ? within(shaped, "outputSchema", (schema) => withoutBooleans(objectRooted(schema)))
    : omit(shaped, ["outputSchema"])
}

const spells = (block: unknown, json: string): boolean => {
  const { text } = fieldsOf(block)
  if (typeof text !== "string") return false
  try {
    return text === json || JSON.stringify(JSON.parse(text)) === json
  } catch {
    return false
  }
}

/** The result of `tools/call`, or a `tool_result` block. */
export const outcome = (result: JsonObject, revision: Revision): JsonObject => {
  const { features } = revision
  const shaped = revision === newest ? result : within(result, "content", (block) => Content.block(block, revision))
  const value = result.structuredContent
  if (value === undefined || features.anySchema) return shaped
  const exact = Verbatim.member(result, "structuredContent")
  if (features.structuredContent) {
    return Predicate.isObject(value) ? shaped : set(shaped, "structuredContent", { result: exact })
  }
  const [json, blocks] = [JSON.stringify(value), itemsOf(shaped.content)]
  const isSpelt = blocks.some((block) => spells(block, json))
  const content = isSpelt ? blocks : [...blocks, { type: "text", text: Verbatim.stringify(exact) }]
  return { ...omit(shaped, ["structuredContent"]), content }
}
