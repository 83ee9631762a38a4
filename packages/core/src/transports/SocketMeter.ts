/** Counts what a WebSocket has read and its reader has not yet taken, and holds the peer back while there is no room. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import type { Reason } from "../protocol/JsonRpc.ts"
import { type Hold, Intake, unaskedBytes } from "../services/Intake.ts"

interface Metered {
  pause?(): void
  resume?(): void
  onPiece?(listener: (bytes: number) => void): void
}

export class SocketMeter {
  readonly #socket: Metered
  /** A WebSocket cannot skip a message, so one that finds no room ends the connection. */
  readonly #onRefused: (reason: Reason) => void
  readonly #changed = Latch.makeUnsafe()
  #unfinished = 0
  #whole = 0
  #isFull = false
  #isAsking = false

  constructor(socket: Metered, onRefused: (reason: Reason) => void) {
    this.#socket = socket
    this.#onRefused = onRefused
    socket.onPiece?.((bytes) => {
      this.#unfinished += bytes
      if (this.#unfinished + this.#whole > unaskedBytes) this.#changed.openUnsafe()
    })
  }

  completed(): void {
    this.#whole += this.#unfinished
    this.#unfinished = 0
  }

  /** Until the reader has taken what is whole. */
  pause(): void {
    this.#isFull = true
    this.#socket.pause?.()
  }

  taken(): void {
    const wasCounted = this.#unfinished + this.#whole > unaskedBytes
    this.#whole = 0
    this.#isFull = false
    if (!this.#isAsking) this.#socket.resume?.()
    if (wasCounted) this.#changed.openUnsafe()
  }

  #settle(hold: Hold): Effect.Effect<void> {
    this.#changed.closeUnsafe()
    const bytes = this.#unfinished + this.#whole
    this.#isAsking = true
    this.#socket.pause?.()
    return Effect.map(hold(bytes > unaskedBytes ? bytes : 0), (reason) => {
      this.#isAsking = false
      if (reason !== undefined) this.#onRefused(reason)
      else if (!this.#isFull) this.#socket.resume?.()
    })
  }

  /** Keeps the count for as long as the frames are read. */
  around<A, E>(frames: Stream.Stream<A, E>): Stream.Stream<A, E> {
    return Stream.unwrap(
      Effect.gen({ self: this }, function* () {
        const hold = yield* (yield* Intake)?.open ?? Effect.undefined
        if (hold === undefined) return frames
        // With no yield, what the reader takes is given back before the reader counts it as its own.
        const settling = Effect.flatMap(this.#changed.await, () => this.#settle(hold))
        yield* Effect.forkScoped(Effect.forever(settling, { disableYield: true }))
        return frames
      })
    )
  }
}
