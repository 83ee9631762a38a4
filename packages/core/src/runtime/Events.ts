/** Server-sent events, as both HTTP transports use them. */
import * as Duration from "effect/Duration"
import * as Sse from "effect/encoding/Sse"
import type { Frame } from "../protocol/JsonRpc.ts"

export interface Event {
  readonly name: string
  readonly data: Frame
}

/** Reads one stream. Its position outlives the stream, so that a legacy client can resume there. */
export interface Reader {
  /** The events that this chunk completes, without the empty ones. Nothing after an `Oversized` one can be trusted. */
  readonly feed: (chunk: string) => ReadonlyArray<Event>
  lastEventId: string | undefined
  retryMs: number | undefined
}

/** Room for the field names around a message that is just within the limit. */
const framing = 1024

export const reader = (maxBytes: number): Reader => {
  let events: Array<Event> = []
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
      if (parser.feed(chunk) !== undefined) events.push({ name: "message", data: { _tag: "Oversized", head: "" } })
      return events
    }
  }
  return self
}

/** One event on the wire. `data` is one line, as serialised JSON always is. */
export const encode = (data: string, name = "message"): string => `event: ${name}\ndata: ${data}\n\n`

export const contentType = "text/event-stream"
