/** A client's side of HTTP+SSE (2024-11-05): one GET carries the server's messages, and a POST each of ours. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Pull from "effect/Pull"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { FaultKind } from "../protocol/Fault.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import { type HttpReply, type StreamTransport, TransportError } from "../runtime/Transport.ts"
import { type Route, sameOrigin } from "./Route.ts"

interface Event {
  readonly event: string
  readonly data: Frame
}

const fail = (kind: FaultKind, message: string): Effect.Effect<never, TransportError> =>
  Effect.fail(new TransportError({ kind, message }))

const textOf = ({ body }: HttpReply): Stream.Stream<string, TransportError> =>
  typeof body === "string" ? Stream.succeed(body) : body

const reader = (maxEventSize: number): ((text: string) => Array<Event>) => {
  const events: Array<Event> = []
  const parser = Sse.makeParser((event) => event._tag === "Event" && events.push(event), { maxEventSize })
  return (text) => {
    if (parser.feed(text)) events.push({ event: "message", data: { _tag: "Oversized", head: "" } })
    return events.splice(0)
  }
}

const messagesOf = (events: ReadonlyArray<Event>): Array<Frame> =>
  events.filter(({ event, data }) => event === "message" && data !== "").map(({ data }) => data)

export const make = (route: Route): StreamTransport => ({
  kind: "stream",
  name: "sse",
  key: route.url.origin + route.url.pathname,
  restartable: true,
  open: Effect.fnUntraced(function* (limits) {
    const reply = yield* route.send(route.url, { method: "GET", headers: { accept: "text/event-stream" } })
    if (reply.status !== 200) return yield* fail("unreachable", `the request for an event stream got ${reply.status}`)
    if (!/^\s*text\/event-stream/i.test(reply.headers["content-type"] ?? "")) {
      return yield* fail("unreachable", "the request for an event stream got another kind of content")
    }

    const read = reader(limits.messageBytes)
    const next = Effect.map(yield* Stream.toPull(textOf(reply)), (texts) => texts.flatMap(read))
    let first: ReadonlyArray<Event> = []
    let named: Event | undefined
    while (named === undefined) {
      first = yield* Pull.catchDone(next, () => fail("unreachable", "the event stream ended with no endpoint event"))
      named = first.find(({ event }) => event === "endpoint")
    }
    const url = typeof named.data === "string" ? sameOrigin(named.data, reply.url) : undefined
    if (url === undefined) {
      return yield* fail("unreachable", `the endpoint event names no URL on ${route.url.origin}, so nothing was sent`)
    }

    const post = Effect.fnUntraced(function* (body: string) {
      const answer = yield* route.send(url, { method: "POST", headers: { "content-type": "application/json" }, body })
      if (answer.status >= 300) return yield* fail("closed", `the server answered a message with ${answer.status}`)
    }, Effect.scoped)
    // Requests on separate connections could overtake each other.
    const turn = Semaphore.makeUnsafe(1)

    return {
      send: (text) => turn.withPermit(post(text)),
      incoming: Stream.concat(
        Stream.fromArray(messagesOf(first.slice(first.indexOf(named)))),
        Stream.flattenArray(
          Stream.fromPull(Effect.succeed(Effect.map(next, (events) => Arr.of(messagesOf(events))))).pipe(
            Stream.filter(Arr.isArrayNonEmpty)
          )
        )
      )
    }
  })
})
