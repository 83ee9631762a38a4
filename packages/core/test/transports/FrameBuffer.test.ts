import { expect, test } from "vitest"
import { decode, FrameBuffer } from "../../src/transports/FrameBuffer.ts"

test("a buffer that grows keeps its bytes, and frees the one that it outgrew where the runtime can", () => {
  const held = new FrameBuffer()
  const piece = new TextEncoder().encode("a".repeat(20_000))
  held.append(piece)
  const outgrown = held.bytes
  held.append(piece)
  expect(decode(held.take())).toBe("a".repeat(40_000))
  expect([piece.length, outgrown.length]).toEqual([20_000, "transfer" in ArrayBuffer.prototype ? 0 : 20_000])
})
