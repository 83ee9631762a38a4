/** Reads a Node stream no faster than its consumer does. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import type { TransportError } from "mcp-negotiate"
import type { Readable } from "node:stream"
import * as Pieces from "./Pieces.ts"

export interface Inflow {
  readonly bytes: Stream.Stream<Uint8Array, TransportError>
  /** The same, for a consumer that is done with each piece by the time that it asks for more, as `Lines` is. */
  readonly lent: Stream.Stream<Uint8Array, TransportError>
  /** Ends `bytes` after what has been read. Whatever comes later is discarded, so that the writer is never stuck. */
  readonly end: (error?: TransportError) => void
  /** Reads on without the consumer, to empty the pipe of a writer that is gone. */
  readonly readAhead: () => void
}

const usualRoom = 64 * 1024
/** More than any system's pipe holds. */
const pipeRoom = 4 * 1024 * 1024

/** The owner of `source` decides what its end and its errors mean, and calls `end`. */
export const make = (source: Readable): Inflow => {
  const ready = Latch.makeUnsafe()
  let chunks: Array<Uint8Array> = []
  let taken: Array<Uint8Array> = []
  let size = 0
  let room = usualRoom
  let last: Pull.Pull<never, TransportError> | undefined

  const onData = (chunk: Buffer): void => {
    chunks.push(chunk)
    size += chunk.length
    ready.openUnsafe()
    if (size >= room) source.pause()
  }
  source.on("data", onData).resume()

  const pull: Pull.Pull<Arr.NonEmptyReadonlyArray<Uint8Array>, TransportError> = Effect.suspend(() => {
    const batch = (taken = chunks)
    chunks = []
    if (Arr.isArrayNonEmpty(batch)) {
      size = 0
      if (last === undefined) source.resume()
      return Effect.succeed(batch)
    }
    ready.closeUnsafe()
    return last ?? Effect.andThen(ready.await, pull)
  })

  const freeAndPull = Effect.suspend(() => {
    for (const piece of taken) Pieces.free(piece, source)
    return pull
  })

  return {
    bytes: Stream.fromPull(Effect.succeed(pull)),
    lent: Stream.fromPull(Effect.succeed(freeAndPull)),
    end: (error) => {
      if (last !== undefined) return
      last = error === undefined ? Cause.done() : Effect.fail(error)
      source.off("data", onData).resume()
      ready.openUnsafe()
    },
    readAhead: () => {
      room = pipeRoom
      source.resume()
    }
  }
}
