/** A server on WebSockets. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type TransportError, WebSocketTransport } from "mcp-negotiate"
import * as Builtins from "../Builtins.ts"
import * as Acceptor from "./Acceptor.ts"
import * as Binding from "./Binding.ts"
import type { Listening } from "./HttpListener.ts"
import * as Ws from "../transports/Ws.ts"

/** Where and how to listen. */
export interface Options extends Binding.Address, Binding.Shutdown {
  /** Default "/mcp". */
  readonly path?: string | undefined
  /** Origins whose pages may connect. Default: none, since a browser lets any page open a WebSocket to any port. */
  readonly origins?: ReadonlyArray<string> | "any" | undefined
}

/** Listens until the scope closes, then drains the server. */
export const listen = Effect.fnUntraced(function* (
  server: Acceptor.Served,
  options: Options = {}
): Effect.fn.Return<Listening, TransportError, Scope.Scope> {
  const { path = "/mcp", origins = [], ...binding } = options
  const { WebSocketServer } = yield* Ws.load
  const allowed = (origin: string | undefined): boolean =>
    origin === undefined ||
    origins === "any" ||
    origins.some((it) => it.replace(/\/$/, "").toLowerCase() === origin.toLowerCase())
  const upgrades = new WebSocketServer({
    ...Ws.settings(server.limits),
    noServer: true,
    clientTracking: false,
    path,
    verifyClient: ({ origin }, decide) => decide(allowed(origin), 403)
  })
  const listener = Builtins.http().createServer((_, response) => {
    response.writeHead(426, { upgrade: "websocket", connection: "close" }).end("This endpoint takes only WebSockets.")
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => listener.closeAllConnections()))
  const serve = yield* Acceptor.make(server, listener, binding)
  listener.on("upgrade", (request, socket, head) =>
    upgrades.handleUpgrade(request, socket, head, (accepted) => {
      const onPiece = (count: (bytes: number) => void): void =>
        void socket.prependListener("data", ({ length }: Buffer) => count(length))
      const opening = Effect.flatMap(Ws.own(accepted), (it) =>
        WebSocketTransport.connection(Object.assign(it, { onPiece }), server.limits)
      )
      serve(Effect.map(opening, (connection) => ({ ...connection, address: request.socket.remoteAddress })))
    })
  )
  const { authority, port } = Binding.boundTo(listener)
  return { url: `ws://${authority}${path}`, port }
})
