import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as JsonRpc from "../../src/protocol/JsonRpc.ts"
import { defaultLimits } from "../../src/protocol/Limits.ts"
import * as Scan from "../../src/protocol/Scan.ts"
import * as Verbatim from "../../src/protocol/Verbatim.ts"
import * as JsonTexts from "./JsonTexts.ts"

const holds = async <A>(given: Arbitrary.Arbitrary<A>, law: (value: A) => boolean) => {
  const result = await Effect.runPromise(Arbitrary.checkEffect(given, law, { runs: 1000, seed: "scan", size: 40 }))
  expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
}

/** Long enough for the end of whatever holds it to be kept. */
const long = "x".repeat(1100)

const pieces = Arbitrary.schema(Schema.Literals(['"', "\\", '\\"', "\\\\", "{", "}", "[", "[[", "]", "€", long]))
const anyText = Arbitrary.map(Arbitrary.array(pieces, { maxLength: 40 }), (texts) => texts.join(""))

const endOfString = (text: string, start: number): number => {
  for (let at = start + 1; at < text.length; at++) {
    if (text[at] === '"') return at + 1
    if (text[at] === "\\") at++
  }
  return text.length
}

/** Each bracket outside the strings: where it has ended, and how many are open then. */
const brackets = (text: string, start: number): Array<{ end: number; depth: number }> => {
  const found = []
  for (let [at, depth] = [start, 0]; at < text.length; at++) {
    if (text[at] === '"') at = endOfString(text, at) - 1
    else if ("[{".includes(text[at])) found.push({ end: at + 1, depth: ++depth })
    else if ("]}".includes(text[at])) found.push({ end: at + 1, depth: (depth = Math.max(0, depth - 1)) })
  }
  return found
}

const endOfHolder = (text: string, start: number, nesting: number): number => {
  const last = brackets(text, start).find(({ depth }) => depth === 0 || depth > nesting)
  return last === undefined ? text.length : last.depth === 0 ? last.end : Infinity
}

const startsOf = (text: string, opening: RegExp) => Array.from(text.matchAll(opening), ({ index }) => index)

test("a string ends where a plain loop finds, in any text and however often it is asked", () =>
  holds(anyText, (text) =>
    [...startsOf(text, /"/g), ...startsOf(text, /"/g)].every(
      (start) => Scan.endOfString(text, start) === endOfString(text, start)
    )
  ))

test("so does an object or a list, whatever was asked of the text before", () =>
  holds(anyText, (text) =>
    [Infinity, 2, Infinity].every((nesting) =>
      startsOf(text, /["[{]/g).every(
        (start) => Scan.endOfHolder(text, start, nesting) === endOfHolder(text, start, nesting)
      )
    )
  ))

test("a text is refused for its nesting just when a plain count passes the limit", () =>
  holds(anyText, (text) =>
    [1, 3].every((nesting) => {
      const parsed = JsonRpc.parse(text, { ...defaultLimits, nesting })
      const isRefused = parsed._tag === "Invalid" && parsed.limit === "nesting"
      return isRefused === brackets(text, 0).some(({ depth }) => depth > nesting)
    })
  ))

test("what was found in one text is not taken for another's of the same length", () => {
  const [first, second] = [`["\\"${long}",11]`, `["\\"${long}11",]`]
  expect(Scan.endOfString(first, 1)).toBe(first.length - 4)
  expect(Scan.endOfString(second, 1)).toBe(second.length - 2)
})

test("the long members of a message keep their text when its params are edited", () =>
  holds(JsonTexts.value, (text) => {
    const members = `"arguments":{"a":"\\"${long}","b":${text}},"list":[${text},"${long}\\\\"]`
    const parsed = JsonRpc.verbatim.parse(`{"jsonrpc":"2.0","method":"m","params":{${members}}}`, defaultLimits)
    return parsed._tag === "Notification" && Verbatim.stringify({ ...parsed.message.params }) === `{${members}}`
  }))

test.each(['\\"', "\\\\", '\\\\\\"', "x"])("a string of 16 MB of %s is passed over", (piece) => {
  const text = `["\\"${piece.repeat((16 * 1024 * 1024) / piece.length)}"]`
  expect(Scan.endOfHolder(text, 0)).toBe(text.length)
  expect(Scan.endOfString(text, 1)).toBe(text.length - 1)
})
