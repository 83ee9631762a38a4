/** Makes the exchanges that rules describe, on the client's own channels. It holds at most one stream open. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Answer, hasStatus, statusOf } from "../machines/client/Answer.ts"
import { evidenceOf } from "../machines/client/Evidence.ts"
import { metaOf } from "../protocol/Envelope.ts"
import { Header, type Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { limitsOf } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Background from "../runtime/Background.ts"
import * as ExchangeChannel from "../client/ExchangeChannel.ts"
import * as Inbox from "../client/Inbox.ts"
import * as Renewing from "../client/Renewing.ts"
import * as StreamChannel from "../client/StreamChannel.ts"
import * as RequestEncoder from "../client/RequestEncoder.ts"
import type { Received, Terms, Channel } from "../client/Channel.ts"
import * as Events from "../protocol/Events.ts"
import type { ExchangeTransport, StreamTransport, Transport } from "../services/Transport.ts"
import type { Options } from "./Api.ts"
import type { Exchange } from "./Rule.ts"

/** One era of a server: how it is reached, the revision to use, and requests that change nothing. */
export interface Subject {
  readonly transport: Transport
  readonly revision: Revision.Revision
  readonly list: string
  readonly discovers: boolean
}

export const methodOf = (
  { method, lists }: Exchange,
  { list, discovers }: Pick<Subject, "list" | "discovers">
): string => method ?? (discovers && !lists ? "server/discover" : list)

export interface Examiner {
  /** Makes an exchange, once. There is no answer if the server leaves no room for it: it has no sessions to end, say. */
  readonly ask: (exchange: Exchange, subject: Subject) => Effect.Effect<Answer | undefined>
  /** Returns when the server's process, if one is running, is gone. */
  readonly release: Effect.Effect<void>
}

interface Session {
  readonly transport: ExchangeTransport
  readonly terms: Terms
  /** The answer to a request in it with nothing wrong. */
  readonly control: Answer
}

const newestLegacy = Revision.known.find(({ era }) => era === "legacy") as Revision.Revision

const unsent = (why: string, { http }: Answer): Answer => ({
  fault: { kind: "unreachable", message: `not sent, because ${why}${http ? ` (${statusOf(http)})` : ""}` }
})

export const make: (options: Options, patienceMs: number) => Effect.Effect<Examiner, never, Scope.Scope> =
  Effect.fnUntraced(function* (options: Options, patienceMs: number) {
    const limits = limitsOf(options.limits)
    const codec = JsonRpc.plain
    const fork = yield* Background.make()
    const encoder = RequestEncoder.make({ info: options.info }, false)
    const inbox = Inbox.make({}, { limits, codec, fork, relays: false })
    const answers = new Map<string, Answer | undefined>()
    const sessions = new Map<string, Session>()
    let stream: { readonly channel: StreamChannel.StreamChannel; readonly on: Exchange["on"] } | undefined
    let stray = Deferred.makeUnsafe<Received>()

    const patiently = (reply: Effect.Effect<Received>): Effect.Effect<Received> =>
      Effect.timeoutOrElse(reply, { duration: patienceMs, orElse: () => Effect.succeed({ answer: { silence: true } }) })

    const release = Effect.suspend(() => stream?.channel.close ?? Effect.void)

    /** Servers keep a stream in the era that it opened in, so only modern requests share one. */
    const streamFor = (transport: StreamTransport, on: Exchange["on"]): Channel => {
      if (on === "modern" && stream?.on === on && stream.channel.isOpen()) return stream.channel
      const hooks = { answering: () => undefined, onConnected: () => {}, onClosed: () => {} }
      const onStray = (answer: Answer): boolean =>
        answer.error !== undefined && Deferred.doneUnsafe(stray, Effect.succeed({ answer }))
      const before = stream?.channel.close ?? Effect.void
      stream = { on, channel: StreamChannel.open({ transport, limits, codec, inbox, fork, ...hooks, onStray }, before) }
      return stream.channel
    }

    const exchangesWith = (transport: ExchangeTransport, wrong?: Headers): ExchangeChannel.ExchangeChannel => {
      const exchange: ExchangeTransport["exchange"] = (request) => {
        const headers = Object.entries({ ...request.headers, ...wrong }).filter(([, value]) => value !== undefined)
        return transport.exchange({ ...request, headers: Object.fromEntries(headers) })
      }
      return ExchangeChannel.make({ ...transport, exchange }, { limits, codec, inbox, fork })
    }

    const head = (transport: ExchangeTransport, method: "GET" | "DELETE", headers: Headers): Effect.Effect<Answer> => {
      const attempt = Effect.match(Effect.scoped(Effect.suspend(() => transport.exchange({ method, headers }))), {
        onSuccess: (reply): Received => ({
          answer: evidenceOf(reply, { foreign: false }, { id: undefined, session: headers[Header.session] }, 0)
        }),
        onFailure: ({ kind, message }) => ({ answer: { fault: { kind, message } } })
      })
      const sent = Renewing.make(transport).send({ attended: false }, attempt, (fault) => ({ answer: { fault } }))
      return Effect.map(patiently(sent), ({ answer }) => answer)
    }

    const send = Effect.fnUntraced(function* (exchange: Exchange, subject: Subject, terms: Terms) {
      const { transport } = subject
      const name = methodOf(exchange, subject)
      const right =
        name === "initialize" ? encoder.initialize(terms.revision) : encoder.request(name, {}, terms.revision)
      const _meta = exchange.without && { ...metaOf(right.params), [exchange.without]: undefined }
      const message = _meta ? { ...right, params: { _meta } } : right
      const channel =
        transport.kind === "stream" ? streamFor(transport, exchange.on) : exchangesWith(transport, exchange.headers)
      // With one request open, an error that names none is its answer.
      stray = Deferred.makeUnsafe()
      const call = channel.call({ message, text: JSON.stringify(message), terms, purpose: "negotiation" })
      const reply = yield* patiently(Effect.raceFirst(call, Deferred.await(stray)))
      // What a stream says after this may be the late answer, and no evidence about the next request.
      if (reply.answer.silence) yield* release
      return reply
    })

    const handshake = Effect.fnUntraced(function* (subject: Subject, revision: Revision.Revision) {
      const { answer, session } = yield* send({ on: "opening", method: "initialize" }, subject, { revision })
      const version = answer.result?.protocolVersion
      const terms: Terms = { revision: Revision.isVersion(version) ? { ...revision, version } : revision, session }
      return { answer, terms }
    })

    const open = Effect.fnUntraced(function* (subject: Subject, transport: ExchangeTransport, version: string) {
      const { answer, terms } = yield* handshake(subject, { ...subject.revision, version })
      if (answer.result?.protocolVersion !== version) return answer
      const told = exchangesWith(transport).tell(JsonRpc.notification("notifications/initialized"), terms)
      yield* Effect.timeoutOption(told, patienceMs)
      const session: Session = { transport, terms, control: (yield* send({ on: "session" }, subject, terms)).answer }
      sessions.set(version, session)
      return session
    })

    const inSession = Effect.fnUntraced(function* (exchange: Exchange, subject: Subject, transport: ExchangeTransport) {
      const { version = subject.revision.version } = exchange
      const session = sessions.get(version) ?? (yield* open(subject, transport, version))
      if (!("terms" in session)) return unsent("initialize failed", session)
      const { terms, control } = session
      if (exchange.on === "session" && exchange.headers === undefined) return control
      // Behind a balancer that loses sessions, say, a refusal would have nothing to do with what is being tested.
      if (!hasStatus(control, 200)) return unsent("a correct request in the session failed", control)
      const isAboutSession = exchange.on === "ended" || Header.session in (exchange.headers ?? {})
      if (isAboutSession && terms.session === undefined) return undefined
      if (exchange.on === "ended") {
        const deleted = yield* head(transport, "DELETE", { [Header.version]: version, [Header.session]: terms.session })
        // A server need not let clients end sessions.
        if (!hasStatus(deleted, 200, 204))
          return hasStatus(deleted, 202, 405) ? undefined : unsent("DELETE failed", deleted)
        sessions.delete(version)
      }
      return (yield* send(exchange, subject, terms)).answer
    })

    const perform = Effect.fnUntraced(function* (exchange: Exchange, subject: Subject) {
      const { transport } = subject
      const { on, method } = exchange
      const row = on === "modern" ? Revision.newest : on === "opening" ? newestLegacy : subject.revision
      const usual = subject.revision.era === row.era ? subject.revision : row
      const revision = { ...usual, version: exchange.version ?? usual.version }
      if (transport.kind === "stream" || on === "modern") return (yield* send(exchange, subject, { revision })).answer
      if (on !== "opening") return yield* inSession(exchange, subject, transport)
      if (method === "GET" || method === "DELETE") return yield* head(transport, method, { accept: Events.contentType })
      const { answer, terms } = yield* handshake(subject, revision)
      yield* exchangesWith(transport).end(terms)
      return answer
    })

    const ask: Examiner["ask"] = Effect.fnUntraced(function* (exchange, subject) {
      const { version } = subject.revision.era === "modern" ? subject.revision : Revision.newest
      const key = JSON.stringify([exchange.on, methodOf(exchange, subject), exchange.twist, version])
      if (!answers.has(key)) answers.set(key, yield* perform(exchange, subject))
      return answers.get(key)
    })

    yield* Effect.addFinalizer(() =>
      Effect.forEach(sessions.values(), ({ transport, terms }) => exchangesWith(transport).end(terms))
    )
    return { ask, release }
  })
