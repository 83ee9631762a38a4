import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Lines } from "mcp-negotiate"
import { PassThrough } from "node:stream"
import { expect, test } from "vitest"
import * as Inflow from "../../src/transports/Inflow.ts"

test.each([
  ["lent", [0, 0, 40_000, 2]],
  ["bytes", [40_000, 40_000, 40_000, 2]]
] as const)(
  "lines are whole when read from %s, and only lent pieces with a buffer of their own are freed",
  async (way, left) => {
    const source = new PassThrough()
    const inflow = Inflow.make(source)
    const pieces = [
      Buffer.alloc(40_000, "a"),
      Buffer.alloc(40_000, "b"),
      Buffer.alloc(50_000, "c").subarray(10_000),
      Buffer.from("d\n")
    ]
    source.on("end", () => inflow.end())
    for (const piece of pieces) source.write(piece)
    source.end()
    const { incoming } = Lines.make({ read: inflow[way], write: () => Effect.void }, { messageBytes: 1e6 })
    expect(await Effect.runPromise(Stream.runCollect(incoming))).toEqual([
      `${["a", "b", "c"].map((letter) => letter.repeat(40_000)).join("")}d`
    ])
    expect(pieces.map(({ length }) => length)).toEqual(left)
  }
)
