/** Reads the body of an HTTP reply as it arrives, and hands on the messages that come before the response. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Codec } from "../protocol/JsonRpc.ts"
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

export const read = (
  reply: HttpReply,
  limits: Limits,
  codec: Codec,
  onMessage: OnMessage
): Effect.Effect<ReplyBody.Body> => {
  const reading = ReplyBody.start(reply, limits, codec)
  const end = (): Effect.Effect<ReplyBody.Body> => handOn(reading, onMessage, ReplyBody.end(reading))
  if (typeof reply.body === "string") {
    ReplyBody.feed(reading, reply.body)
    return end()
  }
  return Effect.matchEffect(
    Stream.runForEachWhile(reply.body, (chunk) => handOn(reading, onMessage, ReplyBody.feed(reading, chunk))),
    {
      onSuccess: end,
      // The request has arrived, whatever the transport made of the break.
      onFailure: ({ message }) => {
        const broken = { foreign: false, fault: { kind: "network", message } } as const
        return reading.events === undefined
          ? Effect.succeed(broken)
          : Effect.map(end(), (body) => ({ ...body, ...broken }))
      }
    }
  )
}
