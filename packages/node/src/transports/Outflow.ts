/** Writes to a Node stream from many fibers: in order, in batches, and no faster than it drains. */
import * as Effect from "effect/Effect"
import type { Writable } from "node:stream"

export interface Outflow<E> {
  /** Text that is still waiting its turn when its writer is interrupted is never written. */
  readonly write: (text: string) => Effect.Effect<void, E>
  /** Flushes, and gives the waiting and later writers this outcome. */
  readonly end: (outcome: Effect.Effect<void, E>) => void
}

/** Enough to share a system call among a dozen messages, yet the peer can start on them while we make the rest. */
const batchLength = 4096

/**
 * The owner of `sink` decides what its errors mean, and calls `end`. With `untilWritten`, a writer whose text fills the
 * sink waits for it to drain, so that a server goes on counting that text.
 */
export const make = <E = never>(sink: Writable, untilWritten = false): Outflow<E> => {
  const waiting = new Set<{ text: string; readonly resume: (outcome: Effect.Effect<void, E>) => void }>()
  let batch = ""
  let full = false
  let last: Effect.Effect<void, E> | undefined

  const flush = (): void => {
    if (batch === "") return
    const text = batch
    batch = ""
    full = !sink.write(text)
  }
  const accept = (text: string): void => {
    if (batch === "") process.nextTick(flush)
    batch += text
    if (batch.length >= batchLength) flush()
  }
  const onDrain = (): void => {
    full = false
    for (const writer of waiting) {
      if (full) return
      const { text } = writer
      writer.text = ""
      if (text !== "") accept(text)
      if (full && untilWritten) return
      waiting.delete(writer)
      writer.resume(Effect.void)
    }
  }
  sink.on("drain", onDrain)

  return {
    write: (text) =>
      Effect.callback((resume) => {
        if (last !== undefined) return resume(last)
        const isNext = !full && waiting.size === 0
        if (isNext) accept(text)
        if (isNext && !(full && untilWritten)) return resume(Effect.void)
        const writer = { text: isNext ? "" : text, resume }
        waiting.add(writer)
        return Effect.sync(() => void waiting.delete(writer))
      }),
    end: (outcome) => {
      if (last !== undefined) return
      last = outcome
      if (sink.writable) flush()
      batch = ""
      sink.off("drain", onDrain)
      for (const writer of waiting) writer.resume(outcome)
      waiting.clear()
    }
  }
}
