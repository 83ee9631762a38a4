/** Reads the body of an HTTP reply by what it holds, since servers mislabel both JSON and event streams. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Fault } from "../../protocol/Fault.ts"
import * as JsonRpc from "../../protocol/JsonRpc.ts"
import type { Limits } from "../../protocol/Limits.ts"
import * as Events from "../Events.ts"
import type { HttpReply } from "../Transport.ts"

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

export const read = Effect.fnUntraced(function* (
  reply: HttpReply,
  limits: Limits,
  onMessage: OnMessage
): Effect.fn.Return<Body> {
  let form: "json" | "events" | "other" | undefined
  let json = ""
  let events: Events.Reader | undefined
  let last: Body["last"]
  let understood = false

  const take = Effect.fnUntraced(function* (frame: JsonRpc.Frame) {
    const parsed = JsonRpc.parse(frame, limits)
    for (const item of parsed._tag === "Batch" ? parsed.items : [parsed]) {
      if (item._tag === "Invalid" && item.limit === undefined && item.response !== true) continue
      understood = true
      if (item._tag === "Invalid") last ??= item
      else if (item._tag === "Response") last ??= item.message
      else yield* onMessage(item)
    }
  })

  /** Returns whether to read on. */
  const onChunk = Effect.fnUntraced(function* (chunk: string) {
    if (form === undefined) {
      const first = /\S/.exec(chunk)?.[0]
      if (first === undefined) return true
      const isEvents = eventStarts.includes(first) || contentTypeOf(reply) === Events.contentType
      form = first === "{" || first === "[" ? "json" : isEvents ? "events" : "other"
    }
    if (form === "json") return (json += chunk).length <= limits.messageBytes
    if (form === "other") return false
    events ??= Events.reader(limits.messageBytes)
    for (const event of events.feed(chunk)) {
      if (event.name === "message") yield* take(event.data)
      if (last !== undefined) return false
    }
    return true
  })

  const fault =
    typeof reply.body === "string"
      ? yield* Effect.as(onChunk(reply.body), undefined)
      : yield* Effect.match(Stream.runForEachWhile(reply.body, onChunk), {
          onSuccess: () => undefined,
          // The request has arrived, whatever the transport made of the break.
          onFailure: ({ message }): Fault => ({ kind: "network", message })
        })
  if (fault !== undefined) return { foreign: false, events, fault }
  if (form === "json") yield* take(json)
  // A server may end its last event with the stream instead of a blank line.
  else if (form === "events" && last === undefined) yield* onChunk("\n\n")
  const labelled = form === "events" && contentTypeOf(reply) === Events.contentType
  return { last, foreign: form !== undefined && !understood && !labelled, events }
})
