import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { ExchangeTransport, StreamTransport, Transport, TransportError } from "mcp-negotiate"
import type { Entry, Transcript } from "./Format.ts"
import * as Log from "./Log.ts"
import * as Pieces from "./Pieces.ts"

type Ending = TransportError | Cause.Done

/** A process's stderr is left out, since it may hold secrets of which no recorder knows. */
const detailsOf = (ending: Ending, log: Log.Writer): Partial<Entry> => {
  if (Cause.isDone(ending)) return {}
  const { http } = ending
  const headers = http && log.redact({ "www-authenticate": http.challenge })
  return { fault: ending, ...(http && { status: http.status, headers, text: http.body }) }
}

const hear = <A>(
  stream: Stream.Stream<A, TransportError>,
  heard: (item: A) => void,
  ended: (ending: Ending) => void
): Stream.Stream<A, TransportError> =>
  Stream.transformPull(stream, (pull) =>
    Effect.succeed(Effect.map(onEnding(pull, ended), (items) => (items.forEach(heard), items)))
  )

const onEnding = <A, E, R>(effect: Effect.Effect<A, E, R>, ended: (ending: E) => void): Effect.Effect<A, E, R> =>
  Effect.tapError(effect, (ending) => Effect.sync(() => ended(ending)))

const overStream = (inner: StreamTransport, log: Log.Writer): StreamTransport => ({
  ...inner,
  open: Effect.fnUntraced(function* (limits) {
    const note = log.channel()
    let isOver = false
    let broken: TransportError | undefined
    const ended = (ending: Ending): void => {
      isOver = true
      note("server", "end", detailsOf(ending, log))
    }
    const unsent = (error: TransportError): void => {
      if (error.http === undefined) broken ??= error
      else note("server", "reply", detailsOf(error, log))
    }
    note("client", "open")
    const connection = yield* onEnding(inner.open(limits), ended)
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        // A failed send is what ended the stream only if no exit has come to explain it.
        if (broken !== undefined && !isOver) ended(broken)
        note("client", "end")
      })
    )
    return {
      address: connection.address,
      incoming: hear(connection.incoming, (frame) => note("server", "text", Log.textOf(frame)), ended),
      send: (text: string) =>
        Effect.suspend(() => (note("client", "text", { text }), onEnding(connection.send(text), unsent)))
    }
  })
})

const overExchanges = (inner: ExchangeTransport, log: Log.Writer): ExchangeTransport => ({
  ...inner,
  fallback: inner.fallback && overStream(inner.fallback, log),
  exchange: Effect.fnUntraced(function* (request) {
    const note = log.channel()
    const pieces = Pieces.make((text) => note("server", "text", { text }), log.scrub)
    const ended = (ending: Ending): void => {
      pieces.end(Cause.isDone(ending))
      note("server", "end", detailsOf(ending, log))
    }
    note("client", "request", { method: request.method, headers: log.redact(request.headers), text: request.body })
    const reply = yield* onEnding(inner.exchange(request), ended)
    const { status, headers, body } = reply
    note("server", "reply", { status, headers: log.redact(headers), text: typeof body === "string" ? body : undefined })
    if (typeof body === "string") return reply
    yield* Effect.addFinalizer(() => Effect.sync(() => pieces.end(false)))
    return { ...reply, body: hear(body, pieces.add, ended) }
  })
})

/** The same transport, writing to `log` all that it says and hears. */
export const into = (transport: Transport, log: Log.Writer): Transport =>
  transport.kind === "stream" ? overStream(transport, log) : overExchanges(transport, log)

export const traitsOf = (transport: Transport): Transcript["transport"] => {
  const { kind, name } = transport
  return transport.kind === "stream"
    ? { kind, name, restartable: transport.restartable }
    : { kind, name, credentials: transport.credentials, fallback: transport.fallback?.name }
}

/** A transport that is being recorded. */
export interface Recording {
  /** Use this in place of the original. */
  readonly transport: Transport
  /** What has passed so far. */
  readonly transcript: () => Transcript
}

/** Records any transport, with session ids as session-1, session-2 and no other secret header. It keeps all in memory. */
export const record = (transport: Transport): Effect.Effect<Recording> =>
  Clock.clockWith((clock) => {
    const log = Log.make(clock)
    return Effect.succeed({
      transport: into(transport, log),
      transcript: () => ({ version: 1, transport: traitsOf(transport), entries: [...log.entries] })
    })
  })
