/** A server on a TCP or Unix socket, with one message on each line. Whoever can connect is served. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Connection, TransportError } from "mcp-negotiate"
import { createServer } from "node:net"
import * as Acceptor from "./Acceptor.ts"
import * as Binding from "./Binding.ts"
import * as SocketConnection from "../transports/SocketConnection.ts"
import type { Target } from "../transports/SocketTransport.ts"

/** Where to listen: a `host` and `port`, or a `path`. */
export type Options = Binding.Place & Binding.Shutdown

// Any web page can POST to a local port, and the lines of its body would otherwise be served as messages.
const unlessHttp = ({ incoming, ...connection }: Connection): Connection => ({
  ...connection,
  incoming: Stream.takeWhile(
    incoming,
    (frame, index) => index > 0 || !/^[A-Z]+ \//.test(typeof frame === "string" ? frame : frame.head)
  )
})

/** Listens until the scope closes, then drains the server. Returns the target that `SocketTransport` takes. */
export const listen = Effect.fnUntraced(function* (
  server: Acceptor.Served,
  options: Options = {}
): Effect.fn.Return<Target, TransportError, Scope.Scope> {
  // A client that has ended its half still gets its answers, as on stdio.
  const listener = createServer({ allowHalfOpen: true })
  const serve = yield* Acceptor.make(server, listener, options)
  listener.on("connection", (socket) =>
    serve(Effect.map(SocketConnection.make(socket, server.limits, true), unlessHttp))
  )
  return { ...Binding.netOptions(options), ...("path" in options ? {} : { port: Binding.boundTo(listener).port }) }
})
