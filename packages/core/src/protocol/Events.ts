/** Server-sent events, as both HTTP transports use them. */
import type { Frame } from "./JsonRpc.ts"

export interface Event {
  readonly name: string
  readonly data: Frame
}

/** Reads one stream. Its position outlives the stream, so that a legacy client can resume there. */
export interface Reader {
  /** The events that this chunk completes, without the empty ones. The rest of an `Oversized` one is skipped. */
  readonly feed: (chunk: string) => ReadonlyArray<Event>
  /** Takes the stream's end in place of a blank line. The event may have been cut off, and its id with it. */
  readonly end: () => ReadonlyArray<Event>
  /** The length of the unfinished event. */
  readonly held: () => number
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
  // An event that is too large is forgotten. Its start tells which call it answers, and its end where to go on.
  let start = ""
  let lastChar = ""
  let skipping = false
  // The unfinished line, and the fields of the unfinished event. An id holds until another replaces it.
  let [rest, name, data, id] = ["", "", "", ""]

  const onLine = (line: string): void => {
    if (line === "") {
      if (data !== "") self.lastEventId = id || undefined
      if (data.trim() !== "") events.push({ name: name || "message", data: data.slice(0, -1) })
      name = data = ""
      return
    }
    const colon = line.indexOf(":")
    const field = colon === -1 ? line : line.slice(0, colon)
    const value = line.slice(field.length + (line[colon + 1] === " " ? 2 : 1))
    if (field === "data") data += `${value}\n`
    else if (field === "event") name = value
    else if (field === "id" && !value.includes("\0")) id = value
    else if (field === "retry" && /^\d+$/.test(value)) self.retryMs = Number(value)
  }

  /** Returns whether what is left unfinished is within the limit. */
  const parse = (text: string): boolean => {
    const lines = (text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text).split("\n")
    lines[0] = rest + lines[0]
    rest = lines.pop() ?? ""
    lines.forEach(onLine)
    if (self.held() <= maxBytes + framing) return true
    rest = name = data = id = ""
    return false
  }

  const self: Reader = {
    lastEventId: undefined,
    retryMs: undefined,
    held: () => rest.length + data.length,
    end: () => {
      // Whether data is whole shows when it is parsed, but nothing shows that of an id or a wait.
      if (!rest.startsWith("data")) rest = ""
      return self.feed("\n\n")
    },
    feed: (chunk) => {
      events = []
      const joined = lastChar + chunk
      // A byte order mark may open the stream, and a chunk may end between the two halves of CRLF.
      const isPadded = (lastChar === "" && chunk[0] === "\ufeff") || (lastChar === "\r" && chunk[0] === "\n")
      lastChar = joined.slice(-1)
      const last = Math.max(...blankLines.map((pair) => joined.lastIndexOf(pair)))
      if (last !== -1) start = joined.slice(last, last + framing)
      else if (skipping) return events
      else if (start.length < framing) start += chunk.slice(0, framing)
      skipping = !parse(skipping ? joined.slice(joined.search(blankLine)) : chunk.slice(isPadded ? 1 : 0))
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
