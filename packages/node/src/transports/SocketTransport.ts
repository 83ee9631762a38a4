/** A client's side of a TCP or Unix socket, with one message on each line. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type StreamTransport, Transport, TransportError } from "mcp-negotiate"
import { Socket } from "node:net"
import * as Binding from "../listeners/Binding.ts"
import * as SocketConnection from "./SocketConnection.ts"

/** A port, by default on 127.0.0.1, or the path of a Unix socket or a Windows pipe. */
export type Target = { readonly host?: string | undefined; readonly port: number } | { readonly path: string }

const connect = (socket: Socket, target: Target): Effect.Effect<void, TransportError> =>
  Effect.callback((resume) => {
    const fail = ({ code }: NodeJS.ErrnoException): void => {
      const message = `could not connect to ${Binding.describe(target)} (${code})`
      resume(Effect.fail(new TransportError({ kind: "unreachable", message })))
    }
    try {
      socket.on("error", fail).connect(Binding.netOptions(target), () => resume(Effect.void))
    } catch (error) {
      fail(error as NodeJS.ErrnoException)
    }
  })

/** The transport to a listening socket. */
export const make = (target: Target): StreamTransport => ({
  kind: "stream",
  name: "socket",
  key: Binding.describe(target),
  restartable: true,
  open: Effect.fnUntraced(function* (limits) {
    const socket = yield* Effect.acquireRelease(
      Effect.sync(() => new Socket()),
      (it) => Effect.sync(() => it.destroy())
    )
    yield* connect(socket, target)
    return yield* SocketConnection.make(socket, limits)
  })
})

/** Provides `make` as the `Transport`. */
export const layer = (target: Target): Layer.Layer<Transport> => Layer.sync(Transport, () => make(target))
