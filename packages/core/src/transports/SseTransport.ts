/** A client's side of HTTP+SSE (2024-11-05): one GET carries the server's messages, and a POST each of ours. */
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { FaultKind } from "../protocol/Fault.ts"
import { quote } from "../protocol/Envelope.ts"
import { redirectOf } from "../protocol/Headers.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import * as Events from "../protocol/Events.ts"
import { type HttpReply, type StreamTransport, TransportError } from "../services/Transport.ts"
import { AddedHeaders } from "./AddedHeaders.ts"
import { type HttpTarget, sameOrigin } from "./HttpTarget.ts"

const fail = (kind: FaultKind, message: string): Effect.Effect<never, TransportError> =>
  Effect.fail(new TransportError({ kind, message }))

const statusOf = (reply: HttpReply): string => {
  const location = redirectOf(reply)
  return `${reply.status}${location === undefined ? "" : `, a redirect to ${quote(location, 500)}`}`
}

const isDenied = ({ status }: HttpReply): boolean => status === 401 || status === 403

/** A refusal of credentials is told apart, since new ones may cure it. */
const refused = (
  kind: FaultKind,
  what: string,
  reply: HttpReply,
  body?: string
): Effect.Effect<never, TransportError> => {
  const { status, headers } = reply
  const http = isDenied(reply) ? { status, challenge: headers["www-authenticate"] || undefined, body } : undefined
  return Effect.fail(new TransportError({ kind, message: `${what} ${statusOf(reply)}`, ...(http && { http }) }))
}

const textOf = ({ body }: HttpReply): Stream.Stream<string, TransportError> =>
  typeof body === "string" ? Stream.succeed(body) : body

const messagesOf = (events: ReadonlyArray<Events.Event>): Array<Frame> =>
  events.filter(({ name }) => name === "message").map(({ data }) => data)

export const make = (target: HttpTarget): StreamTransport => ({
  kind: "stream",
  name: "sse",
  key: target.url.origin + target.url.pathname,
  restartable: true,
  open: Effect.fnUntraced(function* (limits) {
    const added = yield* Effect.service(AddedHeaders)
    const reply = yield* target.send(target.url, {
      method: "GET",
      headers: { ...(yield* added), accept: Events.contentType }
    })
    if (reply.status !== 200) return yield* refused("unreachable", "the request for an event stream got", reply)
    if (!/^\s*text\/event-stream/i.test(reply.headers["content-type"] ?? "")) {
      return yield* fail("unreachable", "the request for an event stream got another kind of content")
    }

    const { feed, end } = Events.reader(limits.messageBytes)
    const next = Effect.map(yield* Stream.toPull(textOf(reply)), (texts) => texts.flatMap(feed))
    let first: ReadonlyArray<Events.Event> = []
    let named: Events.Event | undefined
    while (named === undefined) {
      first = yield* Pull.catchDone(next, () => fail("unreachable", "the event stream ended with no endpoint event"))
      named = first.find(({ name }) => name === "endpoint")
    }
    const url = typeof named.data === "string" ? sameOrigin(named.data, reply.url) : undefined
    if (url === undefined) {
      return yield* fail("unreachable", `the endpoint event names no URL on ${target.url.origin}, so nothing was sent`)
    }

    const post = Effect.fnUntraced(function* (body: string) {
      const headers = { ...(yield* added), "content-type": "application/json" }
      const posted = yield* target.send(url, { method: "POST", headers, body })
      if (posted.status < 300) return
      let text = ""
      const take = (piece: string) => Effect.sync(() => (text += piece).length <= limits.messageBytes)
      if (isDenied(posted)) yield* Stream.runForEachWhile(textOf(posted), take)
      return yield* refused("closed", "the server answered a message with", posted, text)
    }, Effect.scoped)
    // Requests on separate connections could overtake each other.
    const turn = Semaphore.makeUnsafe(1)

    return {
      send: (text) => turn.withPermit(post(text)),
      incoming: Stream.concat(Stream.succeed(first.slice(first.indexOf(named))), Stream.fromEffectRepeat(next)).pipe(
        Stream.concat(Stream.sync(end)),
        Stream.map(messagesOf),
        Stream.flattenIterable
      )
    }
  })
})
