/** `WebSocketTransport` on Node: it can send headers, slows a fast peer, and bounds a message while reading it. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Headers, HeadersFunction, StreamTransport } from "mcp-negotiate"
import { Transport, TransportError, WebSocketTransport, Wrap } from "mcp-negotiate"
import type { Agent } from "node:http"
import { userAgent } from "../Version.ts"
import * as Proxy from "./Proxy.ts"
import * as Reason from "./Reason.ts"
import * as Ws from "./Ws.ts"

/** What the transport sends, and through what. */
export interface Options<Given = Headers> {
  /** Sent with the opening request. A function is asked at the start, and again after each 401. */
  readonly headers?: Given | undefined
  /** With "env", follows `HTTP_PROXY` for `ws://`, `HTTPS_PROXY` for `wss://`, and `NO_PROXY`. Default: no proxy. */
  readonly proxy?: "env" | undefined
}

const tunnelTo = async (url: URL): Promise<Agent | undefined> => {
  const proxy = await Proxy.forUrl(url)
  return proxy && (await import("./ProxyAgents.ts")).tunnel(proxy, url.protocol === "wss:")
}

const creator = ({ proxy }: Options<unknown>): WebSocketTransport.Options["create"] =>
  Effect.fnUntraced(function* (url, given, limits) {
    const unreachable = (error: unknown): TransportError => {
      const detail = error instanceof Reason.Explained ? ` (${error.message})` : ""
      return new TransportError({
        kind: "unreachable",
        message: `could not open a WebSocket to ${url.origin}${detail}`
      })
    }
    const { WebSocket } = yield* Ws.load
    const agent =
      proxy === "env" ? yield* Effect.tryPromise({ try: () => tunnelTo(url), catch: unreachable }) : undefined
    const headers = { "user-agent": userAgent, ...given }
    const socket = yield* Effect.try({
      try: () => new WebSocket(url, "mcp", { ...Ws.settings(limits), headers, agent }),
      catch: unreachable
    })
    // Of an error, `WebSocketTransport` shows the code alone.
    socket.on("error", (error) => Object.assign(error, { code: Reason.of(error) }))
    socket.on("unexpected-response", (_, { statusCode: status, headers }) => {
      const http = status === 401 || status === 403 ? { status, challenge: headers["www-authenticate"] } : undefined
      socket.emit("error", Object.assign(new Error("The opening was refused."), { code: `status ${status}`, http }))
    })
    return yield* Ws.own(socket)
  })

/** The transport to a `ws://` or `wss://` URL. */
export const make = (url: string | URL, options: Options<Headers | HeadersFunction> = {}): StreamTransport =>
  Wrap.headers(WebSocketTransport.make(url, { create: creator(options) }), options.headers ?? {})

/** Provides `make` as the `Transport`. */
export const layer = (url: string | URL, options?: Options<Headers | HeadersFunction>): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(url, options))
