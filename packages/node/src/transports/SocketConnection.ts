/** Lines on a connected TCP or Unix socket, in either role. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Connection, type Limits, Lines, TransportError } from "mcp-negotiate"
import type { Socket } from "node:net"
import * as Inflow from "./Inflow.ts"
import * as Outflow from "./Outflow.ts"
import { within } from "../Grace.ts"

const flushMs = 5000
const lingerMs = 1000

export const make = (socket: Socket, limits: Limits, isServer = false): Effect.Effect<Connection, never, Scope.Scope> =>
  Effect.suspend(() => {
    const inflow = Inflow.make(socket)
    const outflow = Outflow.make<TransportError>(socket, isServer)
    const end = (error?: TransportError): void => {
      outflow.end(Effect.fail(error ?? new TransportError({ kind: "closed", message: "the socket was closed" })))
      inflow.end(error)
    }
    const closed = new Promise((done) => socket.once("close", done))
    socket.setNoDelay().setKeepAlive(true, 60_000)
    socket.on("end", () => inflow.end())
    socket.on("close", () => end())
    socket.on("error", ({ code }: NodeJS.ErrnoException) =>
      end(new TransportError({ kind: "closed", message: `the socket broke (${code})` }))
    )
    const close = async (): Promise<void> => {
      end()
      await within(flushMs, Promise.race([closed, new Promise<void>((flushed) => socket.end(flushed))]))
      // Closing with input still arriving sends a reset, which can wipe out our last message.
      await within(lingerMs, closed)
      socket.destroy()
    }
    return Effect.as(
      Effect.addFinalizer(() => Effect.promise(close)),
      { ...Lines.make({ read: inflow.lent, write: outflow.write }, limits), address: socket.remoteAddress }
    )
  })
