/** Copy-on-write edits of JSON. Each returns its input when it changes nothing, so most messages are never copied. */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "../JsonRpc.ts"
import { like } from "../Verbatim.ts"

export const set = (object: JsonObject, key: string, value: unknown): JsonObject =>
  object[key] === value ? object : { ...object, [key]: value }

export const omit = (object: JsonObject, keys: ReadonlyArray<string>): JsonObject =>
  keys.some((key) => object[key] !== undefined)
    ? like(object, Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key))))
    : object

/** Takes keys out of a field that holds an object, and the field too if they were all that it had. */
export const omitWithin = (object: JsonObject, key: string, keys: ReadonlyArray<string>): JsonObject => {
  const inner = object[key]
  const left = Predicate.isObject(inner) ? omit(inner, keys) : inner
  return left !== inner && Object.keys(left as JsonObject).length === 0 ? omit(object, [key]) : set(object, key, left)
}

/** Edits a field that holds an object, or each object of a field that holds a list. Anything else stays as it is. */
export const within = (object: JsonObject, key: string, edit: (value: JsonObject) => unknown): JsonObject => {
  const value = object[key]
  if (Predicate.isObject(value)) return set(object, key, edit(value))
  if (!Array.isArray(value)) return object
  return set(
    object,
    key,
    mapItems(value, (item) => (Predicate.isObject(item) ? edit(item) : item))
  )
}

export const mapItems = (list: ReadonlyArray<unknown>, edit: (item: unknown) => unknown): ReadonlyArray<unknown> => {
  const edited = list.map((item) => edit(item))
  return edited.every((item, index) => item === list[index]) ? list : like(list, edited)
}

export const mapValues = (object: JsonObject, edit: (value: unknown, key: string) => unknown): JsonObject => {
  let edited: Record<string, unknown> | undefined
  for (const key of Object.keys(object)) {
    const value = edit(object[key], key)
    if (value !== object[key]) (edited ??= { ...object })[key] = value
  }
  return edited ?? object
}

/** The value if it is a list, else an empty one. */
export const itemsOf = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])
