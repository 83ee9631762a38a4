/** `WebSocketTransport` on Node: it can send headers, slows a fast peer, and bounds a message while reading it. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type Headers, type StreamTransport, Transport, TransportError, WebSocketTransport, Wrap } from "mcp-negotiate"
import * as Ws from "./Ws.ts"

/** What the transport sends. */
export interface Options {
  /** Sent with the opening request. */
  readonly headers?: Headers | undefined
}

const create: WebSocketTransport.Options["create"] = Effect.fnUntraced(function* (url, headers, limits) {
  const { WebSocket } = yield* Ws.load
  const socket = yield* Effect.try({
    try: () => new WebSocket(url, "mcp", { ...Ws.settings(limits), headers }),
    catch: () => new TransportError({ kind: "unreachable", message: `could not open a WebSocket to ${url.origin}` })
  })
  socket.on("unexpected-response", (_, { statusCode }) => {
    socket.emit("error", Object.assign(new Error("The opening was refused."), { code: `status ${statusCode}` }))
  })
  return yield* Ws.own(socket)
})

/** The transport to a `ws://` or `wss://` URL. */
export const make = (url: string | URL, options: Options = {}): StreamTransport =>
  Wrap.headers(WebSocketTransport.make(url, { create }), options.headers ?? {})

/** Provides `make` as the `Transport`. */
export const layer = (url: string | URL, options?: Options): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(url, options))
