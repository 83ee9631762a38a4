/**
 * Handlers that return promises would all make their results before any was counted. So those of one batch, or of one
 * piece of a stream, start a few at a time.
 */
import * as Effect from "effect/Effect"

const together = 8

/** Long enough for a promised result to be answered, and too short for the replies so far to be written apart. */
export const microtasks = async (): Promise<void> => {
  for (let hop = 0; hop < 2; hop++) await Promise.resolve()
}

const pause = Effect.promise(microtasks)

/** What to wait for once so many have started, if anything. */
export const after = (started: number): Effect.Effect<void> | undefined =>
  started > 0 && started % together === 0 ? pause : undefined
