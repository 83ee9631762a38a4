/** Strikes a client's credentials from what a server says went wrong. Other results pass as they are. */
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"

export interface Concealment {
  /** Takes note of the credentials among some headers. */
  readonly learn: (headers: Headers) => void
  /** Takes note of credentials. Of those that it knew before, it keeps the latest. */
  readonly know: (words: ReadonlyArray<string>) => void
  readonly text: (text: string) => string
  readonly frame: (frame: JsonRpc.Frame, limits: Limits) => JsonRpc.Frame
}

/** Other headers name a tenant or a version, which an error must be able to repeat. */
export const secretName = /auth|key|token|secret|passw|cookie|jwt|credential|signature/i
/** Anything shorter would match innocent text. */
export const shortest = 8
/** A long call may be answered under a token that has been replaced many times since. */
const remembered = 16

interface Secret {
  /** Its longest run of letters and digits, which no encoder escapes, and which is quick to search for. */
  readonly core: string
  readonly pattern: RegExp
}

/** Servers escape punctuation in many ways: .NET writes "+" as \u002B, PHP puts a backslash before "/", and URLs use %2B. */
const secretOf = (word: string): Secret => {
  const spellings = word.replaceAll(/[^a-z\d]/gi, (char) => {
    const hex = char.charCodeAt(0).toString(16).padStart(4, "0")
    const anyCase = (digits: string): string =>
      digits.replaceAll(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`)
    return `(?:\\\\{0,3}\\u${hex}|\\\\{1,2}u${anyCase(hex)}|%${anyCase(hex.slice(2))})`
  })
  const core = word.split(/[^a-z\d]/i).reduce((longest, run) => (run.length > longest.length ? run : longest))
  return { core, pattern: new RegExp(spellings, "g") }
}

export const wordsOf = (value: string): ReadonlyArray<string> =>
  value.split(/[\s;,"]+/).filter(({ length }) => length >= shortest)

const isComplaint = (parsed: JsonRpc.Parsed): boolean => {
  if (parsed._tag === "Batch") return parsed.items.some(isComplaint)
  if (parsed._tag === "Response") return parsed.message.error !== undefined || parsed.message.result?.isError === true
  return parsed._tag === "Invalid" || parsed.message.method === "notifications/message"
}

export const make = (): Concealment => {
  const secrets = new Map<string, Secret>()
  const text = (given: string): string => {
    let left = given
    for (const { core, pattern } of secrets.values()) if (left.includes(core)) left = left.replace(pattern, "[hidden]")
    return left
  }
  const know: Concealment["know"] = (words) => {
    for (const word of words) secrets.delete(word)
    for (const word of [...secrets.keys()].slice(0, -remembered)) secrets.delete(word)
    for (const word of words) secrets.set(word, secretOf(word))
  }
  return {
    learn: (headers) =>
      know(Object.entries(headers).flatMap(([name, value = ""]) => (secretName.test(name) ? wordsOf(value) : []))),
    know,
    text,
    frame: (frame, limits) => {
      const struck = typeof frame === "string" ? text(frame) : frame
      return struck === frame || isComplaint(JsonRpc.parse(frame, limits)) ? struck : frame
    }
  }
}
