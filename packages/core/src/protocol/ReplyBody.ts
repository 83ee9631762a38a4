/** Reads the body of an HTTP reply by what it holds, since servers mislabel both JSON and event streams. */
import * as Events from "./Events.ts"
import type { Fault } from "./Fault.ts"
import type { Headers } from "./Headers.ts"
import * as JsonRpc from "./JsonRpc.ts"
import type { Limits } from "./Limits.ts"

/** What became of a body. */
export interface Body {
  /** The response in it, or the message that had to be refused. Reading stops there. */
  readonly last?: JsonRpc.Response | JsonRpc.Invalid
  /** Whether it held something other than MCP. */
  readonly foreign: boolean
  /** Where an event stream had got to. */
  readonly events?: Events.Reader | undefined
  readonly fault?: Fault
}

/** A message that a server sends on its way to the response. */
export type Aside = Extract<JsonRpc.Single, { _tag: "Request" | "Notification" }>

export const contentTypeOf = ({ headers }: { readonly headers: Headers }): string =>
  (headers["content-type"] ?? "").split(";", 1).join().trim().toLowerCase()

/** The first letters of the fields of an event, and of a comment. */
const eventStarts = "deir:"

/** How far one body has been read. */
export interface Reading {
  readonly head: { readonly headers: Headers }
  readonly limits: Limits
  readonly codec: JsonRpc.Codec
  /** What has come besides the response. The caller takes them out as it sees to them. */
  readonly asides: Array<Aside>
  form: "json" | "events" | "other" | undefined
  json: string
  events: Events.Reader | undefined
  last: Body["last"]
  understood: boolean
}

export const start = (head: Reading["head"], limits: Limits, codec = JsonRpc.plain): Reading => ({
  head,
  limits,
  codec,
  asides: [],
  form: undefined,
  json: "",
  events: undefined,
  last: undefined,
  understood: false
})

const take = (reading: Reading, frame: JsonRpc.Frame): void => {
  const parsed = reading.codec.parse(frame, reading.limits)
  for (const item of parsed._tag === "Batch" ? parsed.items : [parsed]) {
    if (item._tag === "Invalid" && item.limit === undefined && item.response !== true) continue
    reading.understood = true
    if (item._tag === "Invalid") reading.last ??= item
    else if (item._tag === "Response") reading.last ??= item.message
    else reading.asides.push(item)
  }
}

/** Returns whether to read on. */
export const feed = (reading: Reading, chunk: string): boolean => {
  const { head, limits } = reading
  if (reading.form === undefined) {
    // White space counts against the limit too, or a few compressed bytes could be read without end.
    const first = /\S/.exec(chunk)?.[0] ?? ((reading.json += chunk).length > limits.messageBytes ? "{" : undefined)
    if (first === undefined) return true
    const isEvents = eventStarts.includes(first) || contentTypeOf(head) === Events.contentType
    reading.form = first === "{" || first === "[" ? "json" : isEvents ? "events" : "other"
  }
  if (reading.form === "json") return (reading.json += chunk).length <= limits.messageBytes
  if (reading.form === "other") return false
  for (const event of (reading.events ??= Events.reader(limits.messageBytes)).feed(chunk)) {
    if (event.name === "message") take(reading, event.data)
    if (reading.last !== undefined) return false
  }
  return true
}

/** A server may end its last event with the stream instead of a blank line. Only a whole message shows that it did. */
const takeLast = (reading: Reading, events: Events.Reader): void => {
  const [{ lastEventId }, { length }] = [events, reading.asides]
  for (const event of events.end()) if (event.name === "message") take(reading, event.data)
  if (reading.asides.length === length) events.lastEventId = lastEventId
}

export const end = (reading: Reading): Body => {
  if (reading.form === "json") take(reading, reading.json)
  else if (reading.events !== undefined && reading.last === undefined) takeLast(reading, reading.events)
  const { head, form, last, events, understood } = reading
  const labelled = form === "events" && contentTypeOf(head) === Events.contentType
  return { last, foreign: form !== undefined && !understood && !labelled, events }
}
