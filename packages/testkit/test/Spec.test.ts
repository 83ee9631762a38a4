import { expect, test } from "vitest"
import * as Spec from "../src/Spec.ts"

test.each(["params", "result", "error"])("the laws see no %s where a peer sent one that is not an object", (member) => {
  for (const value of [7, null, "text", []]) {
    expect(Spec.read(JSON.stringify({ jsonrpc: "2.0", id: 1, [member]: value }))).toEqual({ jsonrpc: "2.0", id: 1 })
  }
  expect(Spec.read(JSON.stringify({ jsonrpc: "2.0", id: 1, [member]: { a: 1 } }))).toHaveProperty(member, { a: 1 })
})
