/** The `ws` package, as both roles use it. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Limits } from "mcp-negotiate"
import type * as Package from "ws"
import { within } from "../Grace.ts"

/** Loaded on first use, so that programs with no WebSocket start sooner. */
export const load: Effect.Effect<typeof Package> = Effect.promise(() => import("ws"))

/** `ws` cannot skip a message. One somewhat past the limit is read and refused; a larger one closes the socket. */
export const settings = (limits: Limits): { maxPayload: number; perMessageDeflate: false } => ({
  maxPayload: Math.min(2 * limits.messageBytes, 2 ** 31 - 1),
  perMessageDeflate: false
})

/** Cuts the socket off if the peer has not finished the closing handshake soon after the scope closed. */
export const own = (socket: Package.WebSocket): Effect.Effect<Package.WebSocket, never, Scope.Scope> => {
  const closed = new Promise((done) => socket.once("close", done))
  socket.on("error", () => {})
  const release = Effect.promise(() => within(5000, closed).then(() => socket.terminate()))
  return Effect.as(
    Effect.addFinalizer(() => release),
    socket
  )
}
