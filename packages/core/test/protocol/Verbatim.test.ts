import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { Verbatim } from "mcp-negotiate"
import { expect, test } from "vitest"
import * as JsonTexts from "./JsonTexts.ts"

const holds = async (law: (text: string) => boolean) => {
  const result = await Effect.runPromise(Arbitrary.checkEffect(JsonTexts.value, law, { runs: 1000, seed: "verbatim" }))
  expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
}

const parse = (text: string) => Verbatim.parse(text) as Record<string, Record<string, unknown>>

test("a value is what JSON.parse makes of it", () =>
  holds((text) => JSON.stringify(Verbatim.parse(text)) === JSON.stringify(JSON.parse(text))))

test("a member keeps its text when its object is edited", () =>
  holds((text) => {
    const written = Verbatim.stringify({ ...parse(`{"x":${text}}`), y: 1 })
    return written === `{"x":${text.startsWith('"') ? JSON.stringify(JSON.parse(text)) : text},"y":1}`
  }))

test("a value that was not read verbatim is written as JSON.stringify writes it", async () => {
  await holds((text) => Verbatim.stringify(JSON.parse(text)) === JSON.stringify(JSON.parse(text)))
  const odd = { at: new Date(0), none: undefined, list: [undefined, NaN], own: { toJSON: () => 1 } }
  expect(Verbatim.stringify(odd)).toBe(JSON.stringify(odd))
})

test("a number deep inside keeps its digits when its own object is edited and moved", () => {
  const { c } = parse(`{"a":{"b":{"c":{"max":9223372036854775807,"min":-0,"step":1.0}}}}`).a.b as { c: object }
  expect(Verbatim.stringify([{ ...c, step: 2 }])).toBe(`[{"max":9223372036854775807,"min":-0,"step":2}]`)
})

test("of a repeated key, the last value is the one that an edit keeps", () => {
  const read = parse(`{"a":{"n":1.0},"a":{"n":1},"b":{"__proto__":{"n":1.0}},"b":{},"c":2.0,"c":2}`)
  expect(Verbatim.stringify({ ...read })).toBe(`{"a":{"n":1},"b":{},"c":2}`)
  expect(Object.getOwnPropertySymbols(Object.prototype)).toEqual([])
})

test("the text is one line that UTF-8 can carry", () =>
  expect(Verbatim.stringify(parse(`\n{\r\n "a": ["\ud800😀",\n1.0]\n}\n`))).toBe(`{ "a": ["\\ud800😀",1.0]}`))
