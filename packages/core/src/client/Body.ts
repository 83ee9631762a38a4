/** Reads the body of an HTTP reply by what it holds, since servers mislabel both JSON and event streams. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Fault } from "../protocol/Fault.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Events from "../protocol/Events.ts"
import type { HttpReply } from "../services/Transport.ts"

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

export type OnMessage = (message: Extract<JsonRpc.Single, { _tag: "Request" | "Notification" }>) => Effect.Effect<void>

export const contentTypeOf = (reply: HttpReply): string =>
  (reply.headers["content-type"] ?? "").split(";", 1).join().trim().toLowerCase()

/** The first letters of the fields of an event, and of a comment. */
const eventStarts = "deir:"

/** How far one body has been read. */
interface Reading {
  readonly reply: HttpReply
  readonly limits: Limits
  readonly onMessage: OnMessage
  form: "json" | "events" | "other" | undefined
  json: string
  events: Events.Reader | undefined
  last: Body["last"]
  understood: boolean
}

const take = Effect.fnUntraced(function* (reading: Reading, frame: JsonRpc.Frame) {
  const parsed = JsonRpc.parse(frame, reading.limits)
  for (const item of parsed._tag === "Batch" ? parsed.items : [parsed]) {
    if (item._tag === "Invalid" && item.limit === undefined && item.response !== true) continue
    reading.understood = true
    if (item._tag === "Invalid") reading.last ??= item
    else if (item._tag === "Response") reading.last ??= item.message
    else yield* reading.onMessage(item)
  }
})

/** Returns whether to read on. */
const onChunk = Effect.fnUntraced(function* (reading: Reading, chunk: string) {
  const { reply, limits } = reading
  if (reading.form === undefined) {
    const first = /\S/.exec(chunk)?.[0]
    if (first === undefined) return true
    const isEvents = eventStarts.includes(first) || contentTypeOf(reply) === Events.contentType
    reading.form = first === "{" || first === "[" ? "json" : isEvents ? "events" : "other"
  }
  if (reading.form === "json") return (reading.json += chunk).length <= limits.messageBytes
  if (reading.form === "other") return false
  for (const event of (reading.events ??= Events.reader(limits.messageBytes)).feed(chunk)) {
    if (event.name === "message") yield* take(reading, event.data)
    if (reading.last !== undefined) return false
  }
  return true
})

export const read = Effect.fnUntraced(function* (
  reply: HttpReply,
  limits: Limits,
  onMessage: OnMessage
): Effect.fn.Return<Body> {
  const reading: Reading = {
    reply,
    limits,
    onMessage,
    form: undefined,
    json: "",
    events: undefined,
    last: undefined,
    understood: false
  }
  const fault =
    typeof reply.body === "string"
      ? yield* Effect.as(onChunk(reading, reply.body), undefined)
      : yield* Effect.match(
          Stream.runForEachWhile(reply.body, (chunk) => onChunk(reading, chunk)),
          {
            onSuccess: () => undefined,
            // The request has arrived, whatever the transport made of the break.
            onFailure: ({ message }): Fault => ({ kind: "network", message })
          }
        )
  if (fault !== undefined) return { foreign: false, events: reading.events, fault }
  if (reading.form === "json") yield* take(reading, reading.json)
  // A server may end its last event with the stream instead of a blank line.
  else if (reading.form === "events" && reading.last === undefined) yield* onChunk(reading, "\n\n")
  const { form, last, events, understood } = reading
  const labelled = form === "events" && contentTypeOf(reply) === Events.contentType
  return { last, foreign: form !== undefined && !understood && !labelled, events }
})
