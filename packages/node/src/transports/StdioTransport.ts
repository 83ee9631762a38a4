/** A server's side of stdio: this process's stdin and stdout. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Lines, type StreamTransport, Transport, TransportError } from "mcp-negotiate"
import * as Inflow from "./Inflow.ts"
import * as Outflow from "./Outflow.ts"
import { within } from "../Grace.ts"

/** A client that has stopped reading must not keep the server from shutting down. */
const flushMs = 5000

/** The transport on this process's stdin and stdout. Nothing else may write to stdout. */
export const make = (): StreamTransport => ({
  kind: "stream",
  name: "stdio",
  restartable: false,
  open: Effect.fnUntraced(function* (limits) {
    const { stdin, stdout } = process
    const inflow = Inflow.make(stdin)
    const outflow = Outflow.make<TransportError>(stdout)
    const endInput = (): void => inflow.end()
    const endBoth = (): void => {
      outflow.end(Effect.fail(new TransportError({ kind: "closed", message: "stdout was closed" })))
      inflow.end()
    }
    if (stdin.readableEnded) endInput()
    stdin.on("end", endInput).on("error", endInput)
    // This listener stays: a write that is still queued can fail after the scope has closed.
    stdout.on("error", endBoth)
    yield* Effect.addFinalizer(() =>
      Effect.promise(() => {
        endBoth()
        // A pipe that is only paused can still keep the process alive.
        stdin.destroy()
        return within(flushMs, new Promise((flushed) => stdout.write("", flushed)))
      })
    )
    return Lines.make({ read: inflow.lent, write: outflow.write }, limits)
  })
})

/** Provides `make` as the `Transport`, for `server.serve`. */
export const layer: Layer.Layer<Transport> = Layer.sync(Transport, make)
