import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import { bindingsOf, headersFor, mismatch } from "../../../src/protocol/translate/ParamHeaders.ts"

const header = (name: unknown, type: unknown = "string") => ({ type, "x-mcp-header": name })
const tool = (properties: object, rest = {}) => ({ name: "t", inputSchema: { type: "object", properties, ...rest } })
const bindings = Result.getOrThrow(
  bindingsOf(
    tool({
      s: header("S", ["string", "null"]),
      deep: { properties: { n: header("N", "integer") } },
      b: header("B", "boolean")
    })
  )
)

test.each([
  [tool({ a: header("") }), "not a valid header name"],
  [tool({ a: header("A\r\nB") }), "not a valid header name"],
  [tool({ a: header(1) }), "not a valid header name"],
  [tool({ a: header("A"), b: header("a") }), "used twice"],
  [tool({ a: header("A", "number") }), "not a string"],
  [tool({ a: header("A", "null") }), "not a string"],
  [tool({ a: { items: header("A") } }), "alone"],
  [tool({}, { anyOf: [{ properties: { a: header("A") } }] }), "alone"],
  [tool({ a: { $ref: "#/$defs/a" } }, { $defs: { a: header("A") } }), "alone"]
])("%j is invalid: %s", (invalid, why) => expect(Result.merge(bindingsOf(invalid))).toContain(why))

test("a parameter named x-mcp-header, or a default that holds one, is no annotation", () =>
  expect(Result.merge(bindingsOf(tool({ "x-mcp-header": { default: header("A") } })))).toEqual([]))

test("headers repeat the arguments that are present, encoded where they must be", () => {
  expect(headersFor(bindings, { s: "a\nb", deep: { n: -7 }, b: false })).toEqual({
    "mcp-param-s": "=?base64?YQpi?=",
    "mcp-param-n": "-7",
    "mcp-param-b": "false"
  })
  expect(headersFor(bindings, { s: null, deep: 3 })).toEqual({})
})

test.each([
  [{ s: "a" }, {}, "is missing"],
  [{ s: "a" }, { "mcp-param-s": "A" }, "differs"],
  [{}, { "mcp-param-s": "a" }, "differs"],
  [{ s: "a" }, { "mcp-param-s": "=?base64?YQ?=" }, "broken Base64"],
  [{ deep: { n: 16 } }, { "mcp-param-n": "0x10" }, "differs"],
  [{ deep: { n: 0 } }, { "mcp-param-n": "" }, "differs"]
])("the arguments %j do not go with the headers %j", (args, headers, why) =>
  expect(mismatch(bindings, args, headers)).toContain(why)
)

test("integers are compared as numbers", () =>
  expect(mismatch(bindings, { deep: { n: 42 } }, { "mcp-param-n": "42.0" })).toBeUndefined())

test("a server accepts the headers that a client builds, for any arguments", async () => {
  const args = Schema.Struct({
    s: Schema.NullOr(Schema.String),
    deep: Schema.Struct({ n: Schema.Int }),
    b: Schema.Boolean
  })
  const agree = (value: unknown) => mismatch(bindings, value, headersFor(bindings, value)) === undefined
  const result = await Effect.runPromise(Arbitrary.checkEffect(Arbitrary.schema(args), agree, { runs: 1000, seed: 1 }))
  expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
})
