/** A server on `node:http`. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type { HttpEndpoint, HttpOptions, TransportError } from "mcp-negotiate"
import type * as Http from "node:http"
import * as Net from "node:net"
import * as Pieces from "../transports/Pieces.ts"
import * as Builtins from "../Builtins.ts"
import * as Binding from "./Binding.ts"
import * as IdleConnections from "./IdleConnections.ts"
import * as RequestListener from "./RequestListener.ts"

/** Where and how to listen. Beyond loopback, `allowedHosts` defaults to "any". */
export interface Options extends HttpOptions, Binding.Address, Binding.Shutdown {
  /** Goes on accepting connections until it has drained, so that a `Fleet`'s health check can say so. */
  readonly acceptWhileDraining?: boolean | undefined
}

/** Where a server is listening. */
export interface Listening {
  /** The endpoint's URL, with its path. */
  readonly url: string
  /** The port that was bound. */
  readonly port: number
}

/** Gives a plain request listener, for a `node:http` server of your own. */
export const handler = (endpoint: HttpEndpoint): Effect.Effect<Http.RequestListener> =>
  Effect.map(Effect.context(), (context) => {
    const onRequest = RequestListener.make(endpoint, Effect.runForkWith(context))
    // A framework may pass a third argument of its own.
    return (request, response) => onRequest(request, response)
  })

export { mount } from "./Mount.ts"

/** Listens until the scope closes. Then it stops accepting, drains the server, and closes every connection. */
export const listen = Effect.fnUntraced(function* (
  server: { readonly http: (options?: HttpOptions) => HttpEndpoint; readonly drain: Effect.Effect<void> },
  options: Options = {}
): Effect.fn.Return<Listening, TransportError, Scope.Scope> {
  const { host, port, grace, acceptWhileDraining, ...http } = options
  const listener = Builtins.http().createServer({
    joinDuplicateHeaders: true,
    // Longer than the idle time of clients and common proxies, so that they close first and lose no request.
    keepAliveTimeout: 75_000,
    // This much may wait for each reader without being counted.
    highWaterMark: 16 * 1024
  })

  let unanswered = 0
  const answered = Latch.makeUnsafe(true)
  const onAnswered = (): void => {
    if (--unanswered === 0) answered.openUnsafe()
  }

  const shutDown = Effect.gen(function* () {
    // `Http.Server.close` would also cut off the responses that have ended but are still being sent.
    const closed = new Promise((done) => listener.once("close", done))
    if (!acceptWhileDraining) Net.Server.prototype.close.call(listener)
    yield* Binding.gracefully(Effect.andThen(server.drain, answered.await), { grace })
    listener.close().closeAllConnections()
    yield* Effect.promise(() => closed)
  })
  yield* Effect.acquireRelease(Binding.bind(listener, { host, port }), () => shutDown)

  const bound = Binding.boundTo(listener)
  const allowedHosts = http.allowedHosts ?? (bound.loopback ? undefined : "any")
  const endpoint = server.http({ ...http, allowedHosts })
  const connections = IdleConnections.bound(listener, endpoint.limits)
  const run = Effect.runForkWith(yield* Effect.context())
  const onRequest = RequestListener.make(endpoint, run, (request) => {
    connections.rest(request.socket)
    if (!request.complete) request.on("data", (piece: Buffer) => Pieces.free(piece, request))
  })
  listener.on("request", (request, response) => {
    if (unanswered++ === 0) answered.closeUnsafe()
    connections.busy(request.socket)
    response.on("close", onAnswered)
    onRequest(request, response)
  })
  const path = http.path === undefined || http.path === "any" ? "/mcp" : http.path
  return { url: `http://${bound.authority}${path}`, port: bound.port }
})
