import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Lines, TransportError } from "mcp-negotiate"
import { describe, expect, it } from "vitest"

const bytes = (text: string) => new TextEncoder().encode(text)
const incoming = (read: Stream.Stream<Uint8Array, TransportError>, messageBytes = 100) =>
  Lines.make({ read, write: () => Effect.void }, { messageBytes }).incoming
const frames = (pieces: Array<Uint8Array>, messageBytes?: number) =>
  Effect.runSync(Stream.runCollect(incoming(Stream.fromArray(pieces), messageBytes)))

describe("newline framing", () => {
  it("reads the same lines through a byte order mark, CR LF, blank lines and a missing last newline", () => {
    const text = bytes("\uFEFFé😀\r\n\r\n \t\n\nb\u2028c\r\nlast")
    expect(frames([text])).toEqual(["é😀", "b\u2028c", "last"])
    expect(frames([...text].map((byte) => Uint8Array.of(byte)))).toEqual(["é😀", "b\u2028c", "last"])
  })

  it("counts bytes, and not the line's ending or mark", () => {
    expect(frames([bytes("\uFEFFéé\r\nééa\nok\n")], 4)).toEqual(["éé", { _tag: "Oversized", head: "ééa" }, "ok"])
  })

  it("reports an oversized line before it ends", () => {
    const read = Stream.concat(Stream.make(bytes("123"), bytes("45")), Stream.never)
    expect(Effect.runSync(Stream.runCollect(Stream.take(incoming(read, 4), 1)))).toMatchObject([{ _tag: "Oversized" }])
  })

  it("reports it once, and goes on with the next line", () => {
    expect(frames(["12345", "67890", "12345\nok"].map(bytes), 4)).toEqual([{ _tag: "Oversized", head: "12345" }, "ok"])
  })

  it("keeps the end of an oversized line whose start has no id, in any pieces", () => {
    const line = bytes(`{"params":{"a":"${"x".repeat(5000)}"},"id":70}\nok\n`)
    for (const pieces of [[line], [...line].map((byte) => Uint8Array.of(byte))]) {
      expect(frames(pieces, 2000)).toMatchObject([
        { _tag: "Oversized", tail: expect.stringMatching(/x"},"id":70}$/) },
        "ok"
      ])
    }
  })

  it("is not confused by a source that reuses its buffer", () => {
    const buffer = new Uint8Array(2)
    const read = Stream.make("ab", "cd", "e\n").pipe(
      Stream.rechunk(1),
      Stream.map((text) => (buffer.set(bytes(text)), buffer))
    )
    expect(Effect.runSync(Stream.runCollect(incoming(read)))).toEqual(["abcde"])
  })

  it("delivers the last line before the stream's failure", () => {
    const error = new TransportError({ kind: "closed", message: "gone" })
    const lines = incoming(Stream.concat(Stream.make(bytes("a\nb")), Stream.fail(error)))
    const seen = Stream.catch(lines, ({ message }) => Stream.succeed(message))
    expect(Effect.runSync(Stream.runCollect(seen))).toEqual(["a", "b", "gone"])
  })
})
