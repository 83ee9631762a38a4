/** Seeded fuzzing of the parsers. Inputs are built from the pieces that each grammar cares about, and raw noise. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { defaultLimits, Lines } from "mcp-negotiate"
import { describe, expect, it } from "vitest"
import { decodeValue, encodeValue, versionOf } from "../../src/protocol/Headers.ts"
import * as JsonRpc from "../../src/protocol/JsonRpc.ts"
import * as Events from "../../src/protocol/Events.ts"

const Dice = Schema.Array(Schema.Int.check(Schema.isBetween({ minimum: 0, maximum: 65_535 }))).check(
  Schema.isMinLength(4),
  Schema.isMaxLength(60)
)
type Dice = typeof Dice.Type

const holds = async (law: (a: Dice, b: Dice) => void) => {
  const check = ([a, b]: readonly [Dice, Dice]) => Effect.as(Effect.try({ try: () => law(a, b), catch: String }), true)
  const arbitrary = Arbitrary.schema(Schema.Tuple([Dice, Dice]))
  const options = { runs: Number(process.env.FUZZ_RUNS ?? 1000), seed: "parsers", size: 60 }
  const result = await Effect.runPromise(Arbitrary.checkEffect(arbitrary, check, options))
  expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
}

const pick = <A>(dice: Dice, from: ReadonlyArray<A>) => dice.map((die) => from[die % from.length]!)
const cut = <A extends string | Uint8Array>(whole: A, dice: Dice) => {
  const ends = [...dice.map((die) => die % (whole.length + 1)), whole.length].sort((a, b) => a - b)
  return ends.map((end, index) => whole.slice(ends[index - 1] ?? 0, end) as A)
}
const encoder = new TextEncoder()

describe("Lines", () => {
  const read = (pieces: Array<Uint8Array>, messageBytes: number) => {
    const { incoming } = Lines.make({ read: Stream.fromArray(pieces), write: () => Effect.void }, { messageBytes })
    return Effect.runSync(Stream.runCollect(incoming)).map((frame) => (typeof frame === "string" ? frame : null))
  }

  it("agrees with splitting the whole text, wherever the bytes are cut", () =>
    holds((a, b) => {
      const text = pick(a, ["\n", "\r\n", "\n\uFEFF", "\r", " ", "a", "é", "😀", "\0", "\u2028", "long-ish"]).join("")
      const limit = 4 + (b[0]! % 20)
      const expected = text
        .split("\n")
        .map((line) => line.replace(/^\uFEFF/, "").replace(/\r$/, ""))
        .map((line) => (encoder.encode(line).length > limit ? null : line))
        .filter((line) => line?.trim() !== "")
      expect(read(cut(encoder.encode(text), b), limit)).toEqual(expected)
    }))

  it("reads the line after any bytes, the same however they are cut", () =>
    holds((a, b) => {
      const noise = Uint8Array.from([...a, ...encoder.encode("\nok\n")])
      expect(read(cut(noise, b), 16)).toEqual(read([noise], 16))
      expect(read([noise], 16).at(-1)).toBe("ok")
    }))
})

describe("Events", () => {
  const pieces = ["data:", "data: ", "data", "event: x", "id: 1", "id", "retry: 5", ":", "\n", "\n\n", "\r", "é"]
  const read = (chunks: Array<string>, limit = 10_000) => {
    const reader = Events.reader(limit)
    return { events: chunks.flatMap(reader.feed), id: reader.lastEventId, retry: reader.retryMs }
  }

  it("reads the same events and position wherever the text is cut", () =>
    holds((a, b) => {
      const text = pick(a, pieces).join("")
      expect(read(cut(text, b))).toEqual(read([text]))
    }))

  it("reads back what it wrote, after any finished noise", () =>
    holds((a, b) => {
      const data = JSON.stringify(String.fromCharCode(...b))
      const { events } = read(cut(`${pick(a, pieces).join("")}\n\n\n${Events.encode(data)}`, b))
      expect(events.at(-1)).toEqual({ name: "message", data })
    }))

  it("keeps the start of an oversized event, drops its rest and reads on, with any line ending", () =>
    holds((a, b) => {
      const end = pick(a, ["\n", "\r", "\r\n"])[0]!
      const before = ["data: 1", "", "event: message", `data: {"id":7,${"x".repeat(3000)}`].join(end)
      const after = ["data: rest", "data: more", "", "data: 2", "", ""].join(end)
      expect(read([...cut(before, a), ...cut(after, b)], 100).events.map(({ data }) => data)).toEqual([
        "1",
        { _tag: "Oversized", head: expect.stringMatching(/^{"id":7,x/) },
        "2"
      ])
    }))

  it("refuses an event that grows without end, however its lines are shaped", () =>
    holds((a) => {
      const chunk = `${pick(a, ["data: a\n", "data:\n", "data: b\r\n"]).join("")}data: ${"x".repeat(500)}`
      expect(read(Array(8).fill(chunk), 100).events[0]?.data).toMatchObject({ _tag: "Oversized" })
    }))
})

describe("header values", () => {
  const pieces = ["=?base64?", "?=", "=", "QQ==", "/w==", "77u/", " ", "\t", "\r\n", "a", "é", "😀", "\uFEFF", "\0"]

  it("survive a real header unchanged", () =>
    holds((a, b) => {
      const value = pick(a.slice(0, b[0]! % 8), pieces).join("")
      expect(decodeValue(new Headers({ name: encodeValue(value) }).get("name")!)).toBe(value)
    }))

  it("decode to nothing, or to a value that encodes to the same meaning", () =>
    holds((a, b) => {
      const inner = pick(a.slice(0, b[0]! % 5), pieces).join("")
      for (const header of [inner, `=?base64?${inner}?=`, String.fromCharCode(...a)]) {
        const value = decodeValue(header)
        if (value !== undefined) expect(decodeValue(encodeValue(value))).toBe(value)
      }
    }))

  it("name one version only when every copy does", () =>
    holds((a, b) => {
      const copies = pick(a.slice(0, 2 + (b[0]! % 2)), ["2025-11-25", " 2025-11-25", "2026-07-28", "", "x"])
      const agreed = new Set(copies.map((copy) => copy.trim())).size === 1 && /\d/.test(copies[0]!)
      expect(versionOf({ "mcp-protocol-version": copies.join() })).toBe(agreed ? copies[0]!.trim() : copies.join())
    }))
})

describe("the envelope", () => {
  const values = ["null", "1", "1.5", "1e400", '"2.0"', "{}", "[]", "true", '{"code":1,"message":""}', '{"code":""}']
  const keys = ["id", "id", "method", "method", "params", "result", "error", "jsonrpc", "__proto__"]
  const envelope = (a: Dice, b: Dice) => {
    const members = pick(a.slice(0, 1 + (a[3]! % 3)), keys).map((key, at) => `"${key}":${pick(b, values)[at]}`)
    return `{"jsonrpc":"2.0",${members.join()}}`
  }
  const isObject = (value: unknown) => typeof value === "object" && value !== null && !Array.isArray(value)
  const isId = (value: unknown) => typeof value === "string" || Number.isInteger(value)

  const sound = (parsed: JsonRpc.Parsed): boolean => {
    if (parsed._tag === "Batch") return parsed.items.length > 0 && parsed.items.every(sound)
    if (parsed._tag === "Invalid") {
      return [-32700, -32600].includes(parsed.error.code) && (parsed.id === null || isId(parsed.id))
    }
    const { jsonrpc, id, method, params, result, error } = parsed.message as Record<string, unknown>
    if (jsonrpc !== "2.0") return false
    if (parsed._tag === "Response") {
      return error === undefined ? isId(id) && isObject(result) : result === undefined && isObject(error)
    }
    const call = typeof method === "string" && (params === undefined || isObject(params))
    return call && (parsed._tag === "Request" ? isId(id) : id === undefined)
  }

  it("lets through only what has the shape that its tag promises", () =>
    holds((a, b) => {
      for (const text of [envelope(a, b), `[${envelope(a, b)},${envelope(b, a)},${pick(a, values)[0]}]`]) {
        expect(sound(JsonRpc.parse(text, defaultLimits)), text).toBe(true)
      }
    }))

  it("answers damaged text with an error, never a throw", () =>
    holds((a, b) => {
      const parts = cut(envelope(a, b), b.slice(0, 3))
      const text = parts[0] + pick(a, ['"', "\\", "[", "}", "\uFEFF", "\ud800", "", ","])[2]! + parts[2] + parts[3]
      expect(sound(JsonRpc.parse(text, { messageBytes: 60, nesting: 2, inFlight: 2 })), text).toBe(true)
      expect(sound(JsonRpc.parse({ _tag: "Oversized", head: text }, defaultLimits)), text).toBe(true)
    }))

  it("refuses for nesting exactly when the depth passes the limit, whatever the strings hold", () =>
    holds((a, b) => {
      const noise = pick(a, ["[", "]", "{", "}", '"', "\\"]).join("")
      const [levels, nesting] = [b.slice(0, b[0]! % 12), 1 + (b[1]! % 12)]
      const params = levels.reduce<unknown>((inner, die) => (die % 2 ? [noise, inner] : { [noise]: inner }), noise)
      const parsed = JsonRpc.parse(JSON.stringify({ params }), { ...defaultLimits, nesting })
      expect(parsed._tag === "Invalid" && parsed.limit === "nesting").toBe(1 + levels.length > nesting)
    }))
})
