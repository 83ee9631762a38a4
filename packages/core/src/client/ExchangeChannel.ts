/** Streamable HTTP for a client: each message's headers, its reply as evidence, and the legacy GET stream. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Answer } from "../machines/client/Answer.ts"
import { backoffMs } from "../machines/client/ClientConfig.ts"
import { evidenceOf } from "../machines/client/Evidence.ts"
import { Header } from "../protocol/Headers.ts"
import type { Limits } from "../protocol/Limits.ts"
import { contentTypeOf } from "../protocol/ReplyBody.ts"
import { legacyHeaders, postHeaders } from "../protocol/Wording.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Events from "../protocol/Events.ts"
import type { ExchangeTransport, HttpReply, HttpRequest } from "../services/Transport.ts"
import * as Body from "./Body.ts"
import type { Inbox } from "./Inbox.ts"
import { cancellation, type Outgoing, type Reply, type Terms, type Channel } from "./Channel.ts"

export interface ExchangeChannel extends Channel {
  /**
   * Keeps a legacy session's GET stream open, and calls `onHead` whenever the server has had its say. It ends with
   * `lost` when a stream that once opened is refused, and with `absent` when the server offers none.
   */
  readonly standBy: (terms: Terms, onHead: () => void) => Effect.Effect<"lost" | "absent">
  /** Lets the cancellations on their way arrive, then ends the legacy session, if there is one. */
  readonly end: (terms: Terms | undefined) => Effect.Effect<void>
}

interface Exchanged extends Reply {
  readonly events?: Events.Reader | undefined
}

/** Reconnections in a row that may bring nothing new before a call is given up. */
const resumeTries = 3
/** Where the reconnection backoff stops doubling: at 32 seconds. */
const longestBackoff = 7
/** A server that does not answer a cancellation or DELETE must not hold up closing. */
const endTimeoutMs = 2000
/** Nor may it gather a connection for each call that was given up. */
const cancelTimeoutMs = 30_000

export const make = (transport: ExchangeTransport, limits: Limits, inbox: Inbox, fork: Fork): ExchangeChannel => {
  const cancelling = new Set<Fiber.Fiber<unknown>>()

  const exchange = (
    request: HttpRequest,
    terms: Terms,
    call?: Outgoing,
    onHead?: (reply: HttpReply) => void
  ): Effect.Effect<Exchanged> =>
    Effect.flatMap(
      Effect.suspend(() => transport.exchange(request)),
      (reply) => {
        onHead?.(reply)
        const read = Body.read(reply, limits, (item) =>
          item._tag === "Notification"
            ? inbox.notified(item.message, call?.options)
            : terms.revision.features.serverRequests
              ? inbox.asked(item.message, channel, terms, call)
              : Effect.void
        )
        return Effect.flatMap(read, (body) =>
          Effect.map(Clock.currentTimeMillis, (now) => ({
            answer: evidenceOf(reply, body, { id: call?.message.id, session: terms.session }, now),
            session: reply.headers[Header.session] || undefined,
            events: body.events
          }))
        )
      }
    ).pipe(
      Effect.scoped,
      Effect.catch(({ kind, message }) => Effect.succeed({ answer: { fault: { kind, message } } }))
    )

  const get = (terms: Terms, lastEventId: string | undefined): HttpRequest => ({
    method: "GET",
    headers: {
      accept: Events.contentType,
      ...legacyHeaders(terms),
      // An id that a header cannot hold cannot be resumed from.
      ...(lastEventId !== undefined && /^[\x20-\x7e]+$/.test(lastEventId) && { [Header.lastEventId]: lastEventId })
    }
  })

  const isAnswered = ({ result, error, unreadable }: Answer): boolean => (result ?? error ?? unreadable) !== undefined

  const resume = Effect.fnUntraced(function* (first: Exchanged, outgoing: Outgoing) {
    const { terms } = outgoing
    let [lastEventId, retryMs] = [first.events?.lastEventId, first.events?.retryMs]
    for (let tries = 0; tries < resumeTries;) {
      yield* Effect.sleep(backoffMs(tries, retryMs))
      const { answer, events } = yield* exchange(
        get({ ...terms, session: terms.session ?? first.session }, lastEventId),
        terms,
        outgoing
      )
      const status = answer.http?.status
      // A refusal here is of the GET. Passed on, it would look like leave to send the request again.
      if (status !== undefined && status >= 400 && status < 500) break
      if (status === 200 && isAnswered(answer)) return { answer, session: first.session }
      // A server that polls may well have nothing new, and the call's timeout bounds that.
      tries = status === 200 && events !== undefined ? 0 : tries + 1
      lastEventId = events?.lastEventId ?? lastEventId
      retryMs = events?.retryMs ?? retryMs
    }
    return {
      answer: { fault: { kind: "network", message: "the reply's stream broke and could not be resumed" } }
    } satisfies Reply
  })

  const tell: Channel["tell"] = (message, terms) => {
    const body = typeof message === "string" ? message : JSON.stringify(message)
    return Effect.map(
      exchange({ method: "POST", headers: postHeaders(message, terms), body }, terms),
      ({ answer }) => answer
    )
  }

  const call: Channel["call"] = (outgoing) => {
    const { message, text, terms } = outgoing
    const headers = { ...outgoing.headers, ...postHeaders(message, terms) }
    const posted = exchange({ method: "POST", headers, body: text }, terms, outgoing)
    // In the modern era, closing the exchange is the cancellation, and nothing resumes.
    if (terms.revision.era === "modern") return posted
    const resumed = Effect.flatMap(posted, (first): Effect.Effect<Reply> =>
      first.events?.lastEventId === undefined || isAnswered(first.answer)
        ? Effect.succeed(first)
        : resume(first, outgoing)
    )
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

  const standBy = Effect.fnUntraced(function* (terms: Terms, onHead: () => void) {
    let lastEventId: string | undefined
    let retryMs: number | undefined
    let opened = false
    for (let failures = 0; ;) {
      let streaming = false
      const { answer, events } = yield* exchange(get(terms, lastEventId), terms, undefined, (reply) => {
        streaming = reply.status === 200 && contentTypeOf(reply) === Events.contentType
        onHead()
      })
      onHead()
      const status = answer.http?.status
      const isPassing = status === undefined || status >= 500 || [408, 409, 429].includes(status)
      if (!streaming && !isPassing) return opened ? ("lost" as const) : ("absent" as const)
      opened ||= streaming
      lastEventId = events?.lastEventId ?? lastEventId
      retryMs = events?.retryMs ?? retryMs
      failures = events === undefined ? Math.min(failures + 1, longestBackoff) : 0
      yield* Effect.sleep(
        streaming
          ? backoffMs(failures, retryMs)
          : Math.max(backoffMs(failures, undefined), answer.http?.retryAfterMs ?? 0)
      )
    }
  })

  const end: ExchangeChannel["end"] = Effect.fnUntraced(function* (terms) {
    if (cancelling.size > 0) yield* Effect.timeoutOption(Fiber.awaitAll([...cancelling]), endTimeoutMs)
    if (terms?.session === undefined) return
    yield* Effect.timeoutOption(exchange({ method: "DELETE", headers: legacyHeaders(terms) }, terms), endTimeoutMs)
  })

  const channel: ExchangeChannel = {
    name: transport.name,
    kind: "exchange",
    isOpen: () => true,
    call,
    tell,
    standBy,
    end
  }
  return channel
}
