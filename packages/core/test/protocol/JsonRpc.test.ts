import { JsonRpc } from "mcp-negotiate/machines"
import { describe, expect, it } from "vitest"

const error = { code: 1, message: "m" }
const parse = (fields: object) => JsonRpc.parse(JSON.stringify({ jsonrpc: "2.0", ...fields }))

describe("the envelope", () => {
  it.for([
    ["Request", { id: 0, method: "m" }],
    ["Request", { id: "", method: "m", params: {}, extra: 1 }],
    ["Notification", { method: "m", params: { a: null } }],
    ["Response", { id: 1, result: {} }],
    ["Response", { error }],
    ["Response", { id: null, error: { ...error, extra: 1 } }]
  ] as const)("is a %s, with every member kept, in %j", ([_tag, fields]) => {
    expect(parse(fields)).toEqual({ _tag, message: { jsonrpc: "2.0", ...fields } })
  })

  it.for([
    { jsonrpc: "1.0", id: 1, method: "m" },
    { id: null, method: "m" },
    { id: 1.5, method: "m" },
    { id: 2 ** 53, method: "m" },
    { method: 1 },
    { method: "m", params: [] },
    { id: 1, method: "m", params: [] },
    { id: 1, result: [] },
    { result: {} },
    { id: 1, result: {}, error },
    { id: true, error },
    { id: 1, error: { code: 1.5, message: "m" } },
    { id: 1, error: { code: 1 } }
  ])("is invalid in %j", (fields) => {
    expect(parse(fields)).toMatchObject({ _tag: "Invalid", error: { code: -32600 } })
  })

  it("may have null for the absent one of result and error", () => {
    expect(parse({ id: 1, result: {}, error: null })).toEqual({ _tag: "Response", message: JsonRpc.result(1, {}) })
    expect(parse({ id: 1, result: null, error })).toEqual({ _tag: "Response", message: JsonRpc.error(1, error) })
  })

  it("is held to the default limits when it is given none", () => {
    expect(JsonRpc.parse("[".repeat(257))).toMatchObject({ _tag: "Invalid", limit: "nesting" })
  })
})
