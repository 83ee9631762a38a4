import { describe, expect, it } from "vitest"
import * as Events from "../../src/protocol/Events.ts"

const read = (...chunks: Array<string>) => {
  const reader = Events.reader(100)
  return { events: chunks.flatMap(reader.feed), id: reader.lastEventId, retryMs: reader.retryMs }
}

describe("an event stream", () => {
  it("joins data lines, drops one space, and skips comments and a byte order mark", () => {
    expect(read("", "\ufeffevent: e\r", "\n: note\rdata:  a\ndata\ndata:b\n\ndata: c\n\n").events).toEqual([
      { name: "e", data: " a\n\nb" },
      { name: "message", data: "c" }
    ])
  })

  it("takes its position from a finished event, even an empty one", () => {
    expect(read("id: 1\ndata:\n\nid: 2\ndata: x")).toMatchObject({ events: [], id: "1" })
    expect(read("id: 1\ndata: x\n\nid\ndata: y\n\n").id).toBeUndefined()
  })

  it("ignores an id with a null character, and a retry that is not a number", () => {
    expect(read("id: 1\nid: \0\nretry: 5\nretry: soon\ndata: x\n\n")).toMatchObject({ id: "1", retryMs: 5 })
  })
})
