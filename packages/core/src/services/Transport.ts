/** What a transport is. It moves text and reports what it saw; it never parses a message or decides an era. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Fault } from "../protocol/Fault.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Credentials } from "./Credentials.ts"

/** How a transport fails. */
export class TransportError extends Data.TaggedError("TransportError")<Fault> {}

/** One end of a shared stream of messages. Clients and servers use the same shape. */
export interface Connection {
  /** Sends one message. It is called from many fibers, keeps their order, and waits while the peer is not reading. */
  readonly send: (text: string) => Effect.Effect<void, TransportError>
  /** The peer's messages, run once. It ends or fails when the peer is gone. */
  readonly incoming: Stream.Stream<Frame, TransportError>
  /** The peer's network address. A server gives the connections from one address one share of `memoryBytes`. */
  readonly address?: string | undefined
}

interface Named {
  /** What verdicts call this transport, such as "stdio" or "http". */
  readonly name: string
  /** Identifies the server in a `VerdictStore`, which sees only a hash of it. Without one, nothing is stored. */
  readonly key?: string | undefined
  /** The credentials that its requests carry, if a client can have them replaced. */
  readonly renewable?: Credentials | undefined
}

/** A transport on which all messages share one stream, as on stdio. */
export interface StreamTransport extends Named {
  /** Tells it from an `ExchangeTransport`. */
  readonly kind: "stream"
  /** Whether opening it again reaches a fresh server process or connection. */
  readonly restartable: boolean
  /** Connects. Closing the scope disconnects, and returns only when the peer's process, if any, is gone. */
  readonly open: (limits: Limits) => Effect.Effect<Connection, TransportError, Scope.Scope>
}

/** One HTTP request from a client. */
export interface HttpRequest {
  /** POST carries a message, GET opens a stream, and DELETE ends a session. */
  readonly method: "POST" | "GET" | "DELETE"
  /** The protocol's headers, to which the transport may add its own. */
  readonly headers: Headers
  /** The message, on a POST. */
  readonly body?: string | undefined
}

/** The head of an HTTP response, and its body: whole if it has already arrived, else as text in any pieces. */
export interface HttpReply {
  /** The status code, whatever it is: a transport judges none. */
  readonly status: number
  /** The response's headers. */
  readonly headers: Headers
  /** The text of the body. */
  readonly body: string | Stream.Stream<string, TransportError>
  /** The URL that answered, if the transport follows redirects. */
  readonly url?: string | URL | undefined
  /** Names a proxy that may have written this reply in the server's place, as in "the proxy http://proxy:3128". */
  readonly via?: string | undefined
}

/** A transport with one exchange, and its own headers, for each request, as on Streamable HTTP. */
export interface ExchangeTransport extends Named {
  /** Tells it from a `StreamTransport`. */
  readonly kind: "exchange"
  /** Whether requests carry credentials, which changes what a 401 says about the server. */
  readonly credentials: boolean
  /** Makes one exchange. Closing the scope before the body has ended aborts it. */
  readonly exchange: (request: HttpRequest) => Effect.Effect<HttpReply, TransportError, Scope.Scope>
  /** What to try when the server refuses `initialize` as a POST: the HTTP+SSE transport of 2024-11-05. */
  readonly fallback?: StreamTransport | undefined
}

/** Either kind of transport. */
export type Transport = StreamTransport | ExchangeTransport

/** The service through which a client, or a server on a stream, gets its transport. */
export const Transport: Context.Service<Transport, Transport> = Context.Service("mcp-negotiate/Transport")

/**
 * Stands for the client for which an `ExchangeTransport` or its fallback is running. Many clients may share one
 * transport, as in a bridge, so one that keeps something for each, such as cookies, keys a `WeakMap` by this.
 */
export const CurrentClient: Context.Reference<object> = Context.Reference<object>("mcp-negotiate/CurrentClient", {
  defaultValue: () => ({})
})
