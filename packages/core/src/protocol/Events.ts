/** Server-sent events, as both HTTP transports use them. */
import * as Duration from "effect/Duration"
import * as Sse from "effect/encoding/Sse"
import type { Frame } from "./JsonRpc.ts"

export interface Event {
  readonly name: string
  readonly data: Frame
}

/** Reads one stream. Its position outlives the stream, so that a legacy client can resume there. */
export interface Reader {
  /** The events that this chunk completes, without the empty ones. The rest of an `Oversized` one is skipped. */
  readonly feed: (chunk: string) => ReadonlyArray<Event>
  lastEventId: string | undefined
  retryMs: number | undefined
}

/** Room for the field names around a message that is just within the limit. */
const framing = 1024

/** Every blank line holds one of these, whichever line endings are in use. */
const blankLines = ["\n\n", "\n\r", "\r\r"]
const blankLine = new RegExp(blankLines.join("|"))

export const reader = (maxBytes: number): Reader => {
  let events: Array<Event> = []
  // The parser forgets an event that is too large. Its start tells which call it answers, and its end where to go on.
  let start = ""
  let lastChar = ""
  let skipping = false
  const parser = Sse.makeParser(
    (event) => {
      if (event._tag === "Retry") return void (self.retryMs = Duration.toMillis(event.duration))
      self.lastEventId = event.id || undefined
      if (event.data.trim() !== "") events.push({ name: event.event, data: event.data })
    },
    { maxEventSize: maxBytes + framing }
  )
  const self: Reader = {
    lastEventId: undefined,
    retryMs: undefined,
    feed: (chunk) => {
      events = []
      const joined = lastChar + chunk
      lastChar = joined.slice(-1)
      const last = Math.max(...blankLines.map((pair) => joined.lastIndexOf(pair)))
      if (last !== -1) start = joined.slice(last, last + framing)
      else if (skipping) return events
      else if (start.length < framing) start += chunk.slice(0, framing)
      skipping = parser.feed(skipping ? joined.slice(joined.search(blankLine)) : chunk) !== undefined
      if (skipping) {
        events.push({ name: "message", data: { _tag: "Oversized", head: /^data: ?(.*)/m.exec(start)?.[1] ?? "" } })
      }
      return events
    }
  }
  return self
}

/** One event on the wire. `data` is one line, as serialised JSON always is. */
export const encode = (data: string, name = "message"): string => `event: ${name}\ndata: ${data}\n\n`

export const contentType = "text/event-stream"
