/** Streamable HTTP for a client: each message's headers, its reply as evidence, and the legacy GET stream. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { evidenceOf } from "../machines/client/Evidence.ts"
import * as Resumption from "../machines/client/Resumption.ts"
import type { Fault } from "../protocol/Fault.ts"
import { Header } from "../protocol/Headers.ts"
import type { Codec } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import { contentTypeOf } from "../protocol/ReplyBody.ts"
import { legacyHeaders, postHeaders } from "../protocol/Wording.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Events from "../protocol/Events.ts"
import type { Intake } from "../services/Intake.ts"
import type { ExchangeTransport, HttpRequest } from "../services/Transport.ts"
import * as Body from "./Body.ts"
import type { Inbox } from "./Inbox.ts"
import * as Renewing from "./Renewing.ts"
import { cancellation, type Outgoing, type Received, type Terms, type Channel } from "./Channel.ts"

export interface ExchangeChannel extends Channel {
  /**
   * Keeps a legacy session's GET stream open, and calls `onHead` whenever the server has had its say. When it ends, it
   * tells whether the session is lost.
   */
  readonly standBy: (terms: Terms, onHead: () => void) => Effect.Effect<boolean>
  /** Lets the cancellations on their way arrive, then ends the legacy session, if there is one. */
  readonly end: (terms: Terms | undefined) => Effect.Effect<void>
}

interface Exchanged extends Received, Resumption.Event, Renewing.Attempt {}

/** A server that does not answer a cancellation or DELETE must not hold up closing. */
const endTimeoutMs = 2000
/** Nor may it gather a connection for each call that was given up. */
const cancelTimeoutMs = 30_000

const faulted = (fault: Fault): Exchanged => ({ answer: { fault }, streamed: false })

export interface Options {
  readonly limits: Limits
  readonly codec: Codec
  readonly inbox: Inbox
  readonly fork: Fork
  readonly intake?: Intake | undefined
}

export const make = (
  transport: ExchangeTransport,
  { limits, codec, inbox, fork, intake }: Options
): ExchangeChannel => {
  const cancelling = new Set<Fiber.Fiber<unknown>>()
  const renewing = Renewing.make(transport)
  const reader: Codec = { ...codec, parse: (frame) => codec.parse(renewing.frame(frame, limits), limits) }

  const attempt = (
    request: HttpRequest,
    terms: Terms,
    call?: Outgoing,
    onHead?: () => void
  ): Effect.Effect<Exchanged> =>
    Effect.flatMap(
      Effect.suspend(() => transport.exchange(request)),
      (reply) => {
        onHead?.()
        const isStream = reply.status === 200 && contentTypeOf(reply) === Events.contentType
        if (isStream) call?.onEmpty?.(true)
        const read = Body.read(reply, { limits, codec: reader, intake }, (item) => {
          call?.onEmpty?.(false)
          return item._tag === "Notification"
            ? inbox.notified(item.message, call?.options)
            : terms.revision.features.serverRequests
              ? inbox.asked(item.message, channel, terms, call)
              : Effect.void
        })
        return Effect.flatMap(read, (body) =>
          Effect.map(Clock.currentTimeMillis, (now) => ({
            answer: evidenceOf(reply, body, { id: call?.message.id, session: terms.session }, now),
            session: reply.headers[Header.session] || undefined,
            streamed: request.method === "GET" && isStream,
            events: body.events,
            url: reply.url
          }))
        )
      }
    ).pipe(
      Effect.scoped,
      Effect.catch(({ kind, message }) => Effect.succeed(faulted({ kind, message })))
    )

  const exchange = (message: Renewing.Message, ...args: Parameters<typeof attempt>): Effect.Effect<Exchanged> =>
    renewing.send(message, attempt(...args), faulted)

  const get = (terms: Terms, lastEventId: string | undefined): HttpRequest => ({
    method: "GET",
    headers: {
      accept: Events.contentType,
      ...legacyHeaders(terms),
      // An id that a header cannot hold cannot be resumed from.
      ...(lastEventId !== undefined && /^[\x20-\x7e]+$/.test(lastEventId) && { [Header.lastEventId]: lastEventId })
    }
  })

  /** Opens an event stream again for as long as `Resumption` says to. */
  const resume = Effect.fnUntraced(function* (
    kind: Resumption.State["kind"],
    first: Exchanged,
    again: (lastEventId: string | undefined) => Effect.Effect<Exchanged>
  ) {
    let { state, command } = Resumption.step(Resumption.initial(kind), first)
    while (command._tag === "Reopen") {
      yield* Effect.sleep(command.ms)
      ;({ state, command } = Resumption.step(state, yield* again(state.lastEventId)))
    }
    return command
  })

  const tell: Channel["tell"] = (message, terms) => {
    const body = typeof message === "string" ? message : codec.stringify(message)
    return Effect.map(
      exchange(Renewing.told(message), { method: "POST", headers: postHeaders(message, terms), body }, terms),
      ({ answer }) => answer
    )
  }

  const call: Channel["call"] = (outgoing) => {
    const { message, text, terms } = outgoing
    const headers = { ...outgoing.headers, ...postHeaders(message, terms) }
    const posted = exchange(Renewing.asked(outgoing), { method: "POST", headers, body: text }, terms, outgoing)
    // In the modern era, closing the exchange is the cancellation, and nothing resumes.
    if (terms.revision.era === "modern") return posted
    const resumed = Effect.flatMap(posted, (first) => {
      const { session } = first
      const again = (lastEventId: string | undefined): Effect.Effect<Exchanged> =>
        exchange({ attended: true }, get({ ...terms, session: terms.session ?? session }, lastEventId), terms, outgoing)
      return Effect.map(resume("reply", first, again), ({ answer }) => ({ answer, session }))
    })
    return outgoing.purpose === "negotiation"
      ? resumed
      : Effect.onInterrupt(resumed, () =>
          Effect.sync(() => {
            inbox.abandon(outgoing)
            const fiber = fork(Effect.timeoutOption(tell(cancellation(outgoing), terms), cancelTimeoutMs))
            cancelling.add(fiber)
            fiber.addObserver(() => cancelling.delete(fiber))
          })
        )
  }

  const standBy: ExchangeChannel["standBy"] = (terms, onHead) => {
    const listen = (lastEventId: string | undefined): Effect.Effect<Exchanged> =>
      Effect.tap(exchange({ attended: false }, get(terms, lastEventId), terms, undefined, onHead), () =>
        Effect.sync(onHead)
      )
    return Effect.flatMap(listen(undefined), (first) =>
      Effect.map(resume("standing", first, listen), ({ lost }) => lost)
    )
  }

  const end: ExchangeChannel["end"] = Effect.fnUntraced(function* (terms) {
    if (cancelling.size > 0) yield* Effect.timeoutOption(Fiber.awaitAll([...cancelling]), endTimeoutMs)
    if (terms?.session === undefined) return
    yield* Effect.timeoutOption(
      exchange({ attended: false }, { method: "DELETE", headers: legacyHeaders(terms) }, terms),
      endTimeoutMs
    )
  })

  const channel: ExchangeChannel = {
    name: transport.name,
    call,
    tell,
    standBy,
    end
  }
  return channel
}
