/**
 * Handlers that return promises would all make their results before any was counted. So those of one batch, or of one
 * piece of a stream, start a few at a time.
 */
import * as Effect from "effect/Effect"
import { constTrue } from "effect/Function"

const together = 8

/** Enough turns of the microtask queue for a promised result to be answered, and too few for replies to be written apart. */
const hops = 3

const settled = Promise.resolve()

/** Acts once those turns have passed, unless the condition has ceased to hold before then. */
export const ifStill = (holds: () => boolean, act: () => unknown, left = hops): void =>
  void settled.then(() => holds() && (left === 1 ? act() : ifStill(holds, act, left - 1)))

const pause = Effect.callback<void>((resume) => ifStill(constTrue, () => resume(Effect.void)))

/** What to wait for once so many have started, if anything. */
export const after = (started: number): Effect.Effect<void> | undefined =>
  started > 0 && started % together === 0 ? pause : undefined
