/** Messages that a platform pushes at us, held within a bound until the connection's reader takes them. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { edgeLength } from "../protocol/Edges.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import { exceeds } from "../protocol/Limits.ts"
import { TransportError } from "../services/Transport.ts"

export interface PushQueue {
  readonly frames: Stream.Stream<Frame, TransportError>
  /** Returns whether there is room for more. Far past that, a sender that was not slowed ends the connection. */
  readonly push: (frame: Frame) => boolean
  /** Ends `frames` after what is held. */
  readonly end: (error?: TransportError) => void
}

/** How much weight may be on its way to a reader before the sender should wait. */
export const window = 1024 * 1024

/** Roughly what holding a message costs, so that empty ones count too. */
export const weigh = (text: string): number => text.length + 64

export const make = (
  maxBytes: number,
  on: { readonly taken: (weight: number) => void; readonly overflow: (error: TransportError) => void }
): PushQueue => {
  const ready = Latch.makeUnsafe()
  let frames: Array<Frame> = []
  let weight = 0
  let last: Pull.Pull<never, TransportError> | undefined

  const pull: Pull.Pull<Arr.NonEmptyReadonlyArray<Frame>, TransportError> = Effect.suspend(() => {
    const taken = frames
    if (!Arr.isArrayNonEmpty(taken)) {
      ready.closeUnsafe()
      return last ?? Effect.andThen(ready.await, pull)
    }
    const freed = weight
    frames = []
    weight = 0
    on.taken(freed)
    return Effect.succeed(taken)
  })

  const end = (error?: TransportError): void => {
    last ??= error === undefined ? Cause.done() : Effect.fail(error)
    ready.openUnsafe()
  }

  return {
    frames: Stream.fromPull(Effect.succeed(pull)),
    end,
    push: (frame) => {
      if (last !== undefined) return true
      const bound = 2 * (maxBytes + window)
      if (weight > bound) {
        const message = `the peer sent over ${bound} bytes more than had been read, so the connection was closed`
        const error = new TransportError({ kind: "closed", message })
        end(error)
        on.overflow(error)
        return true
      }
      const text = typeof frame === "string" ? frame : frame.head
      const isOver = typeof frame === "string" && exceeds(text, maxBytes)
      frames.push(
        isOver ? { _tag: "Oversized", head: text.slice(0, edgeLength), tail: text.slice(-edgeLength) } : frame
      )
      weight += weigh(text)
      ready.openUnsafe()
      return weight < window
    }
  }
}
