/**
 * JSON that is written as it was read, so that `9007199254740993`, `1.0` and `1e400` keep their digits.
 *
 * A value is what `JSON.parse` makes of it, with plain numbers. Its outer objects and lists also carry their text, which
 * is written again for as long as they are unchanged. An object or a list that holds an odd number carries its digits,
 * under a symbol that spreading copies, so they outlast an edit too.
 */
import { endOfHolder, endOfString, forget } from "./Scan.ts"

const origin = Symbol("origin")

interface Origin {
  /** The value as it was read. An edited copy has the same origin, but is another value. */
  readonly of: object
  readonly text: string | undefined
  /** By key, the numbers that `JSON.stringify` would write in another way. */
  readonly digits: ReadonlyMap<string, string> | undefined
}

interface Holder {
  [origin]?: Origin
  readonly [key: string]: unknown
}

const isHolder = (value: unknown): value is Holder => typeof value === "object" && value !== null

/** A number with its digits, for when it has left the object that knew them. */
export class Numeral {
  readonly #digits: string

  constructor(digits: string) {
    this.#digits = digits
  }

  toString(): string {
    return this.#digits
  }

  toJSON(): number {
    return Number(this.#digits)
  }
}

const opens = (char: string | undefined): boolean => char === "{" || char === "["
const closes = (char: string | undefined): boolean => char === "}" || char === "]"

const endOfScalar = (text: string, start: number): number => {
  let at = start
  while (!",]} \t".includes(text.charAt(at))) at++
  return at
}

const stringAt = (text: string, start: number, end: number): string => {
  const inner = text.slice(start + 1, end - 1)
  return inner.includes("\\") ? (JSON.parse(`"${inner}"`) as string) : inner
}

const nextToken = (text: string, from: number): number => {
  let at = from
  while (text[at] === " " || text[at] === "\t" || text[at] === "," || text[at] === ":") at++
  return at
}

/** The depth of the members of a message's params, result or error. Text is kept this far down. */
const payloadDepth = 2

/** No translation looks inside these, and the bulk of a large message is in them. */
const opaque: ReadonlySet<string> = new Set(["arguments", "structuredContent"])

const mayBeOdd = /[:,[]\s*(?:-0|-?\d+[.eE]|-?\d{16})/

/** Marks the object or list that opens at `start`, and returns where it has ended. */
const mark = (value: unknown, text: string, start: number, depth: number, name: string): number => {
  // The text of a repeated key's earlier value may be of any kind. The last one comes later, and replaces its marks.
  const holder: Holder = isHolder(value) ? value : {}
  // Translation edits only lists of objects, so any other, such as one of a million numbers, needs nothing but its text.
  const isWhole = depth >= payloadDepth && text[start] === "[" && text[nextToken(text, start + 1)] !== "{"
  if (isWhole || depth === payloadDepth) {
    const end = endOfHolder(text, start)
    const own = text.slice(start, end)
    if (isWhole || opaque.has(name) || !mayBeOdd.test(own)) {
      holder[origin] = { of: holder, text: own, digits: undefined }
      return end
    }
  }
  let digits: Map<string, string> | undefined
  let at = nextToken(text, start + 1)
  for (let index = 0; !closes(text[at]); index++) {
    const keyEnd = text[start] === "{" ? endOfString(text, at) : at
    const from = nextToken(text, keyEnd)
    if (text[from] === '"') {
      at = nextToken(text, endOfString(text, from))
      continue
    }
    const key = keyEnd === at ? String(index) : stringAt(text, at, keyEnd)
    const member = Object.hasOwn(holder, key) ? holder[key] : undefined
    // Nearly every hop edits `_meta`, so its members count as those of its holder.
    const below = key === "_meta" && name !== key && depth === payloadDepth - 1 ? depth : depth + 1
    const end = opens(text[from]) ? mark(member, text, from, below, key) : endOfScalar(text, from)
    if (typeof member === "number" && text.slice(from, end) !== String(member)) {
      digits = (digits ?? new Map<string, string>()).set(key, text.slice(from, end))
    } else digits?.delete(key)
    at = nextToken(text, end)
  }
  const own = depth <= payloadDepth ? text.slice(start, at + 1) : undefined
  if (own ?? digits ?? holder[origin]) holder[origin] = { of: holder, text: own, digits }
  return at + 1
}

/** A line break would end a message on stdio, and UTF-8 has no way to carry half a surrogate pair unescaped. */
const unsendable = /[\r\n]+|\p{Surrogate}/gu

/** Many times quicker than that, on text beyond Latin-1. */
const surrogate = /[\ud800-\udfff]/

const sendable = (text: string): string =>
  text.includes("\n") || text.includes("\r") || surrogate.test(text)
    ? text.trim().replace(unsendable, (found) => (found < " " ? "" : JSON.stringify(found).slice(1, -1)))
    : text.trim()

/** Ties a parsed value to its text. `depth` is 0 for a message, one less for a batch, and one more for params. */
export const remember = (value: unknown, text: string, depth: number): void => {
  // A short text is seldom other than `JSON.stringify` would write it, and to see that is quicker than to mark it.
  const isUsual = text.length <= 1024 && JSON.stringify(value) === text
  if (isHolder(value) && !isUsual) mark(value, sendable(text), 0, depth, "")
  forget()
}

/** As `JSON.parse`. Treat the value as read-only, and make a copy to change it. */
export const parse = (text: string): unknown => {
  const value: unknown = JSON.parse(text)
  remember(value, text, 1)
  return value
}

/** A copy that was made without spreading, given the digits of its original. */
export const like = <A extends object>(original: object, copy: A): A => {
  const known = (original as Holder)[origin]
  return known === undefined ? copy : Object.assign(copy, { [origin]: known })
}

/** A member that is to be written somewhere else. */
export const member = (holder: object, key: string): unknown => {
  const value = (holder as Holder)[key]
  const digits = typeof value === "number" ? (holder as Holder)[origin]?.digits?.get(key) : undefined
  return digits !== undefined && Object.is(Number(digits), value) ? new Numeral(digits) : value
}

/** Undefined if nothing in the value was read verbatim, so that `JSON.stringify` can write it, many times faster. */
const textOf = (value: unknown): string | undefined => {
  if (!isHolder(value)) return undefined
  if (value instanceof Numeral) return value.toString()
  const known = value[origin]
  if (known?.of === value && known.text !== undefined) return known.text
  const isList = Array.isArray(value)
  if (!isList && (Object.getPrototypeOf(value) !== Object.prototype || typeof value.toJSON === "function"))
    return undefined
  const keys = Object.keys(value)
  let texts: Map<string, string> | undefined
  for (const key of keys) {
    const text = textOf(known?.digits ? member(value, key) : value[key])
    if (text !== undefined) (texts ??= new Map()).set(key, text)
  }
  if (texts === undefined) return undefined
  if (isList)
    return `[${Array.from(value, (item, at) => texts.get(String(at)) ?? JSON.stringify(item) ?? "null").join()}]`
  let members = ""
  for (const key of keys) {
    const text: string | undefined = texts.get(key) ?? JSON.stringify(value[key])
    if (text !== undefined) members += `${members && ","}${JSON.stringify(key)}:${text}`
  }
  return `{${members}}`
}

/** As `JSON.stringify`, on one line. What was read verbatim is written as it came, wherever in the value it now is. */
export const stringify = (value: unknown): string => textOf(value) ?? JSON.stringify(value) ?? "null"

/** A copy to keep. What was read verbatim holds on to the text of its whole message, and a copy only to its own. */
export const detached = <A>(value: A): A => parse(JSON.parse(JSON.stringify(stringify(value))) as string) as A
