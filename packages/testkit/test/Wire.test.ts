import { expect, test } from "vitest"
import * as Wire from "../src/Wire.ts"

test.each(["params", "result", "error"])("the laws see no %s where a peer sent one that is not an object", (member) => {
  for (const value of [7, null, "text", []]) {
    expect(Wire.read(JSON.stringify({ jsonrpc: "2.0", id: 1, [member]: value }))).toEqual({ jsonrpc: "2.0", id: 1 })
  }
  expect(Wire.read(JSON.stringify({ jsonrpc: "2.0", id: 1, [member]: { a: 1 } }))).toHaveProperty(member, { a: 1 })
})
