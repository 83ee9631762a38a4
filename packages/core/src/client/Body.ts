/** Reads the body of an HTTP reply as it arrives, and hands on the messages that come before the response. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Codec } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as ReplyBody from "../protocol/ReplyBody.ts"
import { type Hold, type Intake, unaskedBytes } from "../services/Intake.ts"
import type { HttpReply } from "../services/Transport.ts"

export type OnMessage = (message: ReplyBody.Aside) => Effect.Effect<void>

const handOn = <A>({ asides }: ReplyBody.Reading, onMessage: OnMessage, then: A): Effect.Effect<A> =>
  asides.length === 0
    ? Effect.succeed(then)
    : Effect.as(
        Effect.forEach(asides.splice(0), (aside) => onMessage(aside), { discard: true }),
        then
      )

export interface Options {
  readonly limits: Limits
  readonly codec: Codec
  readonly intake?: Intake | undefined
}

/** Counts the unfinished message with `intake`. */
const holding = (reading: ReplyBody.Reading, intake: Intake) => {
  let hold: Hold | undefined
  return {
    /** Comes before anything that may parse the message, which is then weighed afresh and must not count twice. */
    giveBack: Effect.suspend(() => hold?.(0) ?? Effect.undefined),
    /** Returns whether to read on. */
    ask: Effect.gen(function* () {
      const bytes = reading.events?.held() ?? reading.json.length
      if (bytes <= unaskedBytes) return true
      const reason = yield* (hold ??= yield* intake.open)(bytes)
      if (reason === undefined) return true
      reading.last = { _tag: "Invalid", id: null, error: reason.error, limit: "messageBytes", response: true }
      reading.json = ""
      return false
    })
  }
}

export const read = (
  reply: HttpReply,
  { limits, codec, intake }: Options,
  onMessage: OnMessage
): Effect.Effect<ReplyBody.Body, never, Scope.Scope> => {
  const reading = ReplyBody.start(reply, limits, codec)
  const end = (): Effect.Effect<ReplyBody.Body> => handOn(reading, onMessage, ReplyBody.end(reading))
  if (typeof reply.body === "string") {
    ReplyBody.feed(reading, reply.body)
    return end()
  }
  const held = intake && holding(reading, intake)
  const feed = (chunk: string): Effect.Effect<boolean> => handOn(reading, onMessage, ReplyBody.feed(reading, chunk))
  return Effect.matchEffect(
    Stream.runForEachWhile(reply.body, (chunk) =>
      held === undefined
        ? feed(chunk)
        : held.giveBack.pipe(
            Effect.flatMap(() => feed(chunk)),
            Effect.flatMap((more) => (more ? held.ask : Effect.succeed(false)))
          )
    ),
    {
      onSuccess: () => (held === undefined ? end() : Effect.flatMap(held.giveBack, end)),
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
