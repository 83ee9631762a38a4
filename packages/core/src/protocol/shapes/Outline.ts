/**
 * What is checked of a peer's value before it is given a type.
 *
 * Params are checked down to the members that choose what runs. Of a result, only the member that holds the payload is
 * checked, and not the members of its items: the request has run by then, and one odd member must not cost the rest.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { fieldsOf, quote } from "../Envelope.ts"
import { RpcError } from "../Errors.ts"
import { Code, type JsonObject } from "../JsonRpc.ts"
import { mapItems, omit, set } from "../translate/Edit.ts"
import * as Mend from "../translate/Mend.ts"
import type { Questions } from "./Questions.ts"
import type { Requests } from "./Requests.ts"

/** Gives the value as its type describes it, or throws a `Misfit`. */
type Outline = (value: unknown, path: string) => unknown

class Misfit extends Error {}

const misfit = (path: string, wanted: string): never => {
  throw new Misfit(`${quote(path)} must be ${wanted}`)
}

const pathTo = (key: string, path: string): string => (path === "" ? key : `${path}.${key}`)

const string: Outline = (value, path) => (typeof value === "string" ? value : misfit(path, "a string"))
const number: Outline = (value, path) => (typeof value === "number" ? value : misfit(path, "a number"))

/** Some serialisers write `null` for a member that is absent. */
const optional =
  (outline: Outline): Outline =>
  (value, path) =>
    value === undefined || value === null ? undefined : outline(value, path)

const list =
  (item: Outline): Outline =>
  (value, path) =>
    Array.isArray(value) ? mapItems(value, (one) => item(one, `${path}[]`)) : misfit(path, "a list")

/** Go writes `null` for an empty list. */
const payload: Outline = (value, path) => list(anyObject)(value === null ? [] : value, path)

const object = (members: Readonly<Record<string, Outline>>): Outline => {
  const entries = Object.entries(members)
  return (value, path) => {
    // PHP writes `[]` for an empty object.
    const given = Array.isArray(value) && value.length === 0 ? {} : value
    if (!Predicate.isObject(given)) return misfit(path, "an object")
    return entries.reduce<JsonObject>((fitted, [key, outline]) => {
      const member = outline(given[key], pathTo(key, path))
      return member === undefined ? omit(fitted, [key]) : set(fitted, key, member)
    }, given)
  }
}

const anyObject = object({})

/** A peer chooses how many there are, so they are copied once at most. */
const strings: Outline = (value, path) => {
  const given = anyObject(value, path) as JsonObject
  const entries = Object.entries(given)
  const kept = entries.filter(([key, member]) => member !== null && string(member, pathTo(key, path)) === member)
  return kept.length === entries.length ? given : Object.fromEntries(kept)
}

/** One of several objects, which are told apart by a member. */
const oneOf = (key: string, kinds: Readonly<Record<string, Outline>>, usual?: string): Outline => {
  const outlines = new Map<unknown, Outline>(Object.entries(kinds))
  const wanted = Object.keys(kinds)
    .map((name) => quote(name))
    .join(" or ")
  return (value, path) => {
    const outline = outlines.get(fieldsOf(value)[key] ?? usual)
    return outline === undefined ? misfit(pathTo(key, path), wanted) : outline(value, path)
  }
}

const request = (members: Readonly<Record<string, Outline>>): Outline =>
  object({ ...members, _meta: optional(anyObject) })
const paged = request({ cursor: optional(string) })

const params: Readonly<Record<keyof Requests | keyof Questions, Outline>> = {
  "tools/list": paged,
  "tools/call": request({ name: string, arguments: optional(anyObject) }),
  "prompts/list": paged,
  "prompts/get": request({ name: string, arguments: optional(strings) }),
  "resources/list": paged,
  "resources/templates/list": paged,
  "resources/read": request({ uri: string }),
  "completion/complete": request({
    ref: oneOf("type", { "ref/prompt": object({ name: string }), "ref/resource": object({ uri: string }) }),
    argument: object({ name: string, value: string }),
    context: optional(object({ arguments: optional(strings) }))
  }),
  "elicitation/create": oneOf(
    "mode",
    {
      form: object({ mode: optional(string), message: string, requestedSchema: object({ properties: anyObject }) }),
      url: object({ message: string, url: string })
    },
    "form"
  ),
  "sampling/createMessage": object({ messages: list(anyObject), maxTokens: number }),
  "roots/list": request({})
}

const results: Readonly<Record<keyof Requests, Outline>> = {
  "tools/list": object({ tools: payload }),
  // A tool with structured content alone, or a task, has none.
  "tools/call": object({ content: (value, path) => payload(value ?? null, path) }),
  "prompts/list": object({ prompts: payload }),
  "prompts/get": object({ messages: payload }),
  "resources/list": object({ resources: payload }),
  "resources/templates/list": object({ resourceTemplates: payload }),
  "resources/read": object({ contents: payload }),
  "completion/complete": object({ completion: object({ values: (value, path) => list(string)(value ?? [], path) }) })
}

export const methods: ReadonlyArray<string> = Object.keys(params)

const fit = (
  outlines: Readonly<Record<string, Outline>>,
  method: string,
  value: JsonObject
): Result.Result<JsonObject, string> => {
  try {
    return Result.succeed(Object.hasOwn(outlines, method) ? (outlines[method]?.(value, "") as JsonObject) : value)
  } catch (error) {
    if (error instanceof Misfit) return Result.fail(error.message)
    throw error
  }
}

/** The params of a request or a question, or the error that refuses them. Those of an unknown method pass. */
export const paramsOf = (method: string, value: JsonObject): Result.Result<JsonObject, RpcError> =>
  Result.mapError(
    fit(params, method, value),
    (fault) => new RpcError({ code: Code.InvalidParams, message: `Invalid params of ${method}: ${fault}.` })
  )

/** A server's result, or what is wrong with it. That of an unknown method passes. */
export const resultOf = (method: string, value: JsonObject): Result.Result<JsonObject, string> =>
  fit(results, method, Mend.resultOf(method, value, true))
