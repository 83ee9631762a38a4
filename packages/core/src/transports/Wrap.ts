/** Wrappers that take a transport of either kind and give one back, so that they compose in any order. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { Header, type Headers } from "../protocol/Headers.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import type { Credentials, Source } from "../services/Credentials.ts"
import type { ExchangeTransport, HttpRequest, StreamTransport, Transport } from "../services/Transport.ts"
import { TransportError } from "../services/Transport.ts"
import { AddedHeaders } from "./AddedHeaders.ts"
import { normalise } from "./HttpTarget.ts"
import * as Keeper from "./Keeper.ts"

/**
 * Something that crossed a transport. `channel` numbers the connections or exchanges from 1. On an exchange, `Received`
 * is a piece of the reply's body. Of the headers, only those that cannot hold a credential are shown.
 */
export type Observation = { readonly channel: number } & (
  | { readonly _tag: "Sent"; readonly text: string }
  | { readonly _tag: "Received"; readonly frame: Frame }
  | ({ readonly _tag: "Request" } & HttpRequest)
  | { readonly _tag: "Reply"; readonly status: number; readonly headers: Headers }
  | { readonly _tag: "Failed"; readonly error: TransportError }
)

/** A wrapper keeps a transport's kind, so that a wrapped stream can still be served. */
type SameKind<T extends Transport> = Extract<Transport, { readonly kind: T["kind"] }>

const wrap = <T extends Transport>(
  transport: T,
  stream: (inner: StreamTransport) => StreamTransport,
  exchange: (inner: ExchangeTransport) => ExchangeTransport
): SameKind<T> =>
  (transport.kind === "stream"
    ? stream(transport)
    : { ...exchange(transport), fallback: transport.fallback && stream(transport.fallback) }) as SameKind<T>

const harmless: ReadonlySet<string> = new Set([
  "content-type",
  "retry-after",
  Header.version,
  Header.method,
  Header.name
])
const shown = (all: Headers): Headers => Object.fromEntries(Object.entries(all).filter(([name]) => harmless.has(name)))

/** Shows the observer all that crosses. The transport waits for it, so it should be quick. */
export const observe = <T extends Transport>(
  transport: T,
  observer: (seen: Observation) => Effect.Effect<void>
): SameKind<T> => {
  let channels = 0
  const nextChannel = Effect.sync(() => ++channels)
  const failed = (channel: number) => (error: TransportError) => observer({ _tag: "Failed", channel, error })
  const received = (channel: number) => (frame: Frame) => observer({ _tag: "Received", channel, frame })
  const watch = <A extends Frame>(channel: number, frames: Stream.Stream<A, TransportError>): typeof frames =>
    frames.pipe(Stream.tap(received(channel)), Stream.tapError(failed(channel)))

  return wrap(
    transport,
    (inner) => ({
      ...inner,
      open: Effect.fnUntraced(function* (limits) {
        const channel = yield* nextChannel
        const { send, incoming } = yield* Effect.tapError(inner.open(limits), failed(channel))
        // An observer that is slower for one message than for the next must not reorder them.
        const turn = Semaphore.makeUnsafe(1)
        return {
          send: (text) =>
            turn.withPermit(
              Effect.andThen(observer({ _tag: "Sent", channel, text }), () =>
                Effect.tapError(send(text), failed(channel))
              )
            ),
          incoming: watch(channel, incoming)
        }
      })
    }),
    (inner) => ({
      ...inner,
      exchange: Effect.fnUntraced(function* (request) {
        const channel = yield* nextChannel
        yield* observer({ _tag: "Request", channel, ...request, headers: shown(request.headers) })
        const reply = yield* Effect.tapError(inner.exchange(request), failed(channel))
        yield* observer({ _tag: "Reply", channel, status: reply.status, headers: shown(reply.headers) })
        if (typeof reply.body !== "string") return { ...reply, body: watch(channel, reply.body) }
        if (reply.body !== "") yield* received(channel)(reply.body)
        return reply
      })
    })
  )
}

const adding = <T extends Transport>(
  transport: T,
  added: Effect.Effect<Headers, TransportError>,
  renewable?: Credentials
): SameKind<T> => {
  const own = Effect.flatMap(added, (given) => Effect.fromResult(normalise(given)))
  return wrap(
    transport,
    (inner) => ({
      ...inner,
      ...(renewable && { renewable }),
      open: (limits) =>
        Effect.updateService(inner.open(limits), AddedHeaders, (outer) =>
          Effect.zipWith(own, outer, (ours, theirs) => ({ ...ours, ...theirs }))
        )
    }),
    (inner) => ({
      ...inner,
      ...(renewable ? { renewable } : { credentials: true }),
      exchange: (request) =>
        Effect.flatMap(own, (ours) => inner.exchange({ ...request, headers: { ...ours, ...request.headers } }))
    })
  )
}

/**
 * Adds the headers of a source's current grant as `headers` does, and lets a client have it replaced when the server
 * refuses it. A transport has one such source, which is the outermost.
 */
export const credentials = <T extends Transport>(transport: T, source: Source): SameKind<T> => {
  const renewable = Keeper.make(source)
  const current = Effect.mapBoth(renewable.current, {
    onSuccess: (grant) => grant.headers,
    onFailure: ({ message }) => new TransportError({ kind: "unreachable", message })
  })
  return adding(transport, current, renewable)
}

/**
 * Adds headers to every HTTP request, those of HTTP+SSE and of a WebSocket's opening included. An effect runs afresh
 * for each. A function runs at the start and after each 401, and the refused request is then tried once more. Other
 * transports have nowhere to put headers, and are left as they are.
 */
export const headers = <T extends Transport>(
  transport: T,
  added: Headers | Effect.Effect<Headers, TransportError> | Keeper.HeadersFunction
): SameKind<T> => {
  if (Effect.isEffect(added)) return adding(transport, added)
  return typeof added === "function"
    ? credentials(transport, Keeper.fromFunction(added))
    : adding(transport, Effect.succeed(added))
}
