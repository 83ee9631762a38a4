/**
 * Either side of a `MessagePort`, for workers and frames. A message travels as its JSON text. Ports have no flow
 * control and do not everywhere tell of their end, so a number reports how much has been read, and `null` says goodbye.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { type StreamTransport, Transport, TransportError } from "../services/Transport.ts"
import * as PushQueue from "./PushQueue.ts"

/** What is needed of a `MessagePort`, whether it is the Web's or Node's. */
export interface Port {
  /** Sends a value to the other end. */
  postMessage(message: unknown): void
  /** Listens for messages, and for the port's end. */
  addEventListener(type: string, listener: (event: object) => void): void
  /** Starts to deliver messages. */
  start(): void
  /** Disconnects both ends. */
  close(): void
}

const closed = (): TransportError => new TransportError({ kind: "closed", message: "the port was closed" })

/** A peer that posts objects is understood. One that cannot be written as JSON is read as a message that is not. */
const textOf = (data: unknown): string =>
  typeof data === "string" ? data : (Result.getOrUndefined(Result.try(() => JSON.stringify(data))) ?? "")

/** The transport on a port. It opens once, and closing it closes the port. */
export const make = (port: Port): StreamTransport => {
  let used = false
  return {
    kind: "stream",
    name: "port",
    restartable: false,
    open: Effect.fnUntraced(function* (limits) {
      if (used) return yield* new TransportError({ kind: "unreachable", message: "the port has been used already" })
      used = true

      const room = Latch.makeUnsafe()
      const turn = Semaphore.makeUnsafe(1)
      let failure: TransportError | undefined
      // Only a peer that reports its reading is waited for.
      let peerReports = false
      let unread = 0
      let unreported = 0

      const end = (error?: TransportError): void => {
        if (failure !== undefined) return
        failure = error ?? closed()
        port.postMessage(null)
        port.close()
        queue.end(error)
        room.openUnsafe()
      }
      const queue = PushQueue.make(limits.messageBytes, {
        overflow: end,
        taken: (weight) => {
          unreported += weight
          if (failure !== undefined || unreported < PushQueue.window / 2) return
          port.postMessage(unreported)
          unreported = 0
        }
      })
      yield* Effect.addFinalizer(() => Effect.sync(end))

      port.addEventListener("close", () => end())
      port.addEventListener("message", (event) => {
        const { data } = event as { readonly data: unknown }
        if (data === null) return end()
        if (typeof data !== "number") return void queue.push(textOf(data))
        peerReports = true
        unread -= data
        room.openUnsafe()
      })
      port.start()
      port.postMessage(0)

      const post = (text: string): Effect.Effect<void, TransportError> =>
        Effect.suspend(() => {
          if (failure !== undefined) return Effect.fail(failure)
          if (peerReports && unread >= PushQueue.window) {
            room.closeUnsafe()
            return Effect.andThen(room.await, post(text))
          }
          unread += PushQueue.weigh(text)
          return Effect.succeed(port.postMessage(text))
        })
      return { send: (text) => turn.withPermit(post(text)), incoming: queue.frames }
    })
  }
}

/** Provides `make` as the `Transport`, for a client or for `server.serve`. */
export const layer = (port: Port): Layer.Layer<Transport> => Layer.sync(Transport, () => make(port))
