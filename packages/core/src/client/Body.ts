/** Reads the body of an HTTP reply as it arrives, and hands on the messages that come before the response. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Fault } from "../protocol/Fault.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as ReplyBody from "../protocol/ReplyBody.ts"
import type { HttpReply } from "../services/Transport.ts"

export type OnMessage = (message: ReplyBody.Aside) => Effect.Effect<void>

const handOn = <A>({ asides }: ReplyBody.Reading, onMessage: OnMessage, then: A): Effect.Effect<A> =>
  asides.length === 0
    ? Effect.succeed(then)
    : Effect.as(
        Effect.forEach(asides.splice(0), (aside) => onMessage(aside), { discard: true }),
        then
      )

export const read = Effect.fnUntraced(function* (
  reply: HttpReply,
  limits: Limits,
  onMessage: OnMessage
): Effect.fn.Return<ReplyBody.Body> {
  const reading = ReplyBody.start(reply, limits)
  if (typeof reply.body === "string") ReplyBody.feed(reading, reply.body)
  else {
    const fault = yield* Effect.match(
      Stream.runForEachWhile(reply.body, (chunk) => handOn(reading, onMessage, ReplyBody.feed(reading, chunk))),
      {
        onSuccess: () => undefined,
        // The request has arrived, whatever the transport made of the break.
        onFailure: ({ message }): Fault => ({ kind: "network", message })
      }
    )
    if (fault !== undefined) return { foreign: false, events: reading.events, fault }
  }
  return yield* handOn(reading, onMessage, ReplyBody.end(reading))
})
