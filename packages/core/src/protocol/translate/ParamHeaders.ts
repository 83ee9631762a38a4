/** `x-mcp-header`: tool arguments that a modern HTTP request repeats as `Mcp-Param-*`, for gateways to route on. */
import * as Result from "effect/Result"
import { fieldsOf, quote } from "../Envelope.ts"
import { decodeValue, encodeValue, type Headers } from "../Headers.ts"
import type { JsonObject } from "../JsonRpc.ts"
import { wellFormed } from "../Utf8.ts"
import * as Subschemas from "./Subschemas.ts"

/** One argument, by its path, and the lower-case name of the header that repeats it. */
export interface Binding {
  readonly header: string
  readonly path: ReadonlyArray<string>
}

/** An annotated schema. It has no path if anything but `properties` leads to it. */
interface Annotation {
  readonly schema: JsonObject
  readonly path: ReadonlyArray<string> | undefined
}

const annotation = "x-mcp-header"
const token = /^[\w!#$%&'*+.^`|~-]+$/

/** Nearly every schema has none, which is far quicker to see without telling schemas from data. */
const mayBeAnnotated = (value: unknown): boolean => {
  if (typeof value !== "object") return false
  for (const key in value) if (key === annotation || mayBeAnnotated((value as JsonObject)[key])) return true
  return false
}

const annotationsIn = (root: JsonObject): ReadonlyArray<Annotation> => {
  const found: Array<Annotation> = []
  const visit = (schema: JsonObject, path: Annotation["path"]): JsonObject => {
    if (schema[annotation] !== undefined) found.push({ schema, path })
    return Subschemas.map(schema, (subschema, keyword, name) =>
      visit(subschema, path && keyword === "properties" && name !== undefined ? [...path, name] : undefined)
    )
  }
  if (mayBeAnnotated(root)) visit(root, [])
  return found
}

const isPrimitive = (type: unknown): boolean => {
  const types = [type].flat().filter((one) => one !== "null")
  return types.length > 0 && types.every((one) => one === "string" || one === "integer" || one === "boolean")
}

/** A tool's bindings, or why its definition is invalid. */
export const read = (tool: JsonObject): ReadonlyArray<Binding> | string => {
  const bindings = new Map<string, Binding>()
  for (const { schema, path } of annotationsIn(fieldsOf(tool.inputSchema))) {
    const name = schema[annotation]
    const invalid = (why: string): string => `${annotation} ${quote(name)} ${why}`
    if (typeof name !== "string" || !token.test(name)) return invalid("is not a valid header name")
    if (path === undefined || path.length === 0) return invalid(`is not on a parameter reached by "properties" alone`)
    if (!isPrimitive(schema.type)) return invalid("is on a parameter that is not a string, an integer or a boolean")
    const header = `mcp-param-${name.toLowerCase()}`
    if (bindings.has(header)) return invalid("is used twice")
    bindings.set(header, { header, path })
  }
  return [...bindings.values()]
}

/** The same for Effect programs. A `Result` would bring the core of Effect into a bundle of the machines. */
export const bindingsOf = (tool: JsonObject): Result.Result<ReadonlyArray<Binding>, string> => {
  const found = read(tool)
  return typeof found === "string" ? Result.fail(found) : Result.succeed(found)
}

/** The argument, if it is one that a header can repeat. Any other value is the tool's to refuse. */
const argumentAt = (args: unknown, path: ReadonlyArray<string>): string | number | boolean | undefined => {
  const value = path.reduce((parent, key) => fieldsOf(parent)[key], args)
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean" ? value : undefined
}

/** The headers that a call with these arguments needs. */
export const headersFor = (bindings: ReadonlyArray<Binding>, args: unknown): Record<string, string> => {
  const headers: Record<string, string> = {}
  for (const { header, path } of bindings) {
    const value = argumentAt(args, path)
    if (value !== undefined) headers[header] = encodeValue(String(value))
  }
  return headers
}

const agrees = (text: string, value: string | number | boolean): boolean =>
  text === wellFormed(String(value)) ||
  (typeof value === "number" && /^-?\d+(\.\d+)?$/.test(text) && Number(text) === value)

/** Why the headers disagree with the arguments, if they do. It quotes no value, as one may be a secret. */
export const mismatch = (bindings: ReadonlyArray<Binding>, args: unknown, headers: Headers): string | undefined => {
  for (const { header, path } of bindings) {
    const [sent, value] = [headers[header], argumentAt(args, path)]
    const fault = (what: string): string => `The ${header} header ${what} the argument ${quote(path.join("."))}.`
    if (sent === undefined) {
      if (value !== undefined) return fault("is missing; it must repeat")
      continue
    }
    const text = decodeValue(sent)
    if (text === undefined) return fault("has illegal characters or broken Base64; it must repeat")
    if (value === undefined || !agrees(text, value)) return fault("differs from")
  }
  return undefined
}
