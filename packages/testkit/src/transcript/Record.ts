import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import {
  type ExchangeTransport,
  type JsonRpc,
  type StreamTransport,
  type Transport,
  type TransportError
} from "mcp-negotiate"
import type { Transcript } from "./Format.ts"
import * as Log from "./Log.ts"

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

    const channel = () => {
      const note = log.channel()
      const ended = (error: TransportError | Cause.Done): Effect.Effect<void> =>
        Effect.sync(() =>
          note("server", "end", Cause.isDone(error) ? {} : { fault: { kind: error.kind, message: error.message } })
        )
      const heard = <A extends ReadonlyArray<JsonRpc.Frame>>(frames: A): A => {
        for (const frame of frames) note("server", "text", Log.textOf(frame))
        return frames
      }
      const hear = <A extends JsonRpc.Frame>(
        frames: Stream.Stream<A, TransportError>
      ): Stream.Stream<A, TransportError> =>
        Stream.transformPull(frames, (pull) => Effect.succeed(Effect.map(Effect.tapError(pull, ended), heard)))
      return { note, ended, hear }
    }

    const overStream = (inner: StreamTransport): StreamTransport => ({
      ...inner,
      open: (limits) =>
        Effect.suspend(() => {
          const { note, ended, hear } = channel()
          note("client", "open")
          return Effect.tapError(inner.open(limits), ended).pipe(
            Effect.tap(Effect.addFinalizer(() => Effect.sync(() => note("client", "end")))),
            Effect.map(({ send, incoming }) => ({
              incoming: hear(incoming),
              send: (text: string) => Effect.suspend(() => (note("client", "text", { text }), send(text)))
            }))
          )
        })
    })

    const overExchanges = (inner: ExchangeTransport): ExchangeTransport => ({
      ...inner,
      fallback: inner.fallback && overStream(inner.fallback),
      exchange: (request) =>
        Effect.suspend(() => {
          const { note, ended, hear } = channel()
          note("client", "request", {
            method: request.method,
            headers: log.redact(request.headers),
            text: request.body
          })
          return Effect.map(Effect.tapError(inner.exchange(request), ended), ({ status, headers, body }) => {
            note("server", "reply", {
              status,
              headers: log.redact(headers),
              text: typeof body === "string" ? body : undefined
            })
            return { status, headers, body: typeof body === "string" ? body : hear(body) }
          })
        })
    })

    const { kind, name } = transport
    const traits =
      transport.kind === "stream"
        ? { kind, name, restartable: transport.restartable }
        : { kind, name, credentials: transport.credentials, fallback: transport.fallback?.name }
    return Effect.succeed({
      transport: transport.kind === "stream" ? overStream(transport) : overExchanges(transport),
      transcript: () => ({ version: 1, transport: traits, entries: [...log.entries] })
    })
  })
