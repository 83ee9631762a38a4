/** Reads JSON that another program wrote, and that may be anything. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { JsonObject } from "mcp-negotiate"

/** The object that a text holds, or undefined if it holds anything else. */
export const objectIn = (text: string): JsonObject | undefined => {
  const value = Result.getOrUndefined(Result.try((): unknown => JSON.parse(text)))
  return Predicate.isObject(value) ? value : undefined
}

/** The value if it is an object, else an empty one. */
export const fieldsOf = (value: unknown): JsonObject => (Predicate.isObject(value) ? value : {})
