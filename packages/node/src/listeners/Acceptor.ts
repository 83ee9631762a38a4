/** Serves each connection of a listening socket in a fiber of its own, and winds them down with the scope. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Connection, Limits, TransportError } from "mcp-negotiate"
import type { Server } from "node:net"
import * as Binding from "./Binding.ts"

export interface Served {
  /** The server's limits. */
  readonly limits: Limits
  /** Serves one connection until the client is gone. */
  readonly accept: (connection: Connection) => Effect.Effect<void>
  /** Returns when the requests in flight have been answered. */
  readonly drain: Effect.Effect<void>
}

type Opening = Effect.Effect<Connection, TransportError, Scope.Scope>

/** Binds `listener`, and gives the function to call with each connection that arrives on it. */
export const make = Effect.fnUntraced(function* (
  server: Served,
  listener: Server,
  options: Binding.Place & Binding.Shutdown
): Effect.fn.Return<(opening: Opening) => void, TransportError, Scope.Scope> {
  // A connection is a legacy session, and holds as much.
  listener.maxConnections = server.limits.sessions
  const connections = yield* Scope.make("parallel")
  const shutDown = Effect.gen(function* () {
    listener.close()
    yield* Binding.gracefully(server.drain, options)
    yield* Scope.close(connections, Exit.void)
  })
  yield* Effect.acquireRelease(Binding.bind(listener, options), () => shutDown)
  const run = Effect.runForkWith(yield* Effect.context())
  return (opening) => {
    const fiber = run(Effect.ignore(Effect.scoped(Effect.flatMap(opening, server.accept))))
    Fiber.runIn(fiber, connections)
  }
})
