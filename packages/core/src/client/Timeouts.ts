/**
 * Tells calls that they have outlived their timeout. They share one timer, because a timer and a race for each would
 * cost as much as all the rest of a call.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { ClientError } from "../protocol/Errors.ts"
import type { Fork } from "../runtime/Background.ts"
import { Roster } from "../runtime/Roster.ts"

/** One call's clock. */
export interface Stopwatch {
  /** Infinity while it is stopped. */
  expires: number
  left: number
  readonly error: () => ClientError
  onLate: ((error: ClientError) => void) | undefined
}

export interface Timeouts {
  /** Starts a call's clock, unless it has for ever. */
  readonly watch: (ms: number, error: () => ClientError) => Stopwatch | undefined
  readonly release: (watch: Stopwatch | undefined) => void
  /**
   * Sets what ends the call's current wait. It is passed in because V8 makes a closure that is written straight into a
   * property in the old generation, where it would keep its finished call alive.
   */
  readonly onLate: (watch: Stopwatch | undefined, end: (error: ClientError) => void) => void
  /** Stops a clock, for a wait that has a bound of its own. It and `resume` may be called twice. */
  readonly pause: (watch: Stopwatch | undefined) => void
  readonly resume: (watch: Stopwatch | undefined) => void
}

const retellMs = 100

export const make = (clock: Clock.Clock, fork: Fork): Timeouts => {
  const watched = new Roster<Stopwatch, undefined>()
  const now = (): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  /** It is set for no later than the first expiry, and only while there are calls, so that it keeps no process alive. */
  let alarm: { readonly at: number; readonly fiber: Fiber.Fiber<void> } | undefined

  const ring = (at: number): void => {
    alarm = undefined
    const until = Math.max(at, now())
    for (const watch of [...watched.entries.keys()].filter(({ expires }) => expires <= until)) {
      // A call that is between two waits, or slow to wind down, is told again a moment later.
      watch.expires = until + retellMs
      watch.onLate?.(watch.error())
    }
    setAlarm([...watched.entries.keys()].reduce((first, { expires }) => Math.min(first, expires), Infinity))
  }

  const setAlarm = (at: number): void => {
    if (at >= (alarm?.at ?? Infinity)) return
    alarm?.fiber.interruptUnsafe()
    // A wait of no time would ring before `alarm` is set.
    alarm = { at, fiber: fork(Effect.map(Effect.sleep(Math.max(at - now(), 1)), () => ring(at))) }
  }

  return {
    watch: (ms, error) => {
      if (ms === Infinity) return undefined
      const watch: Stopwatch = { expires: now() + ms, left: ms, error, onLate: undefined }
      watched.set(watch, undefined)
      setAlarm(watch.expires)
      return watch
    },
    release: (watch) => {
      if (watch === undefined) return
      watched.delete(watch)
      if (watched.entries.size > 0) return
      alarm?.fiber.interruptUnsafe()
      alarm = undefined
    },
    onLate: (watch, end) => {
      if (watch !== undefined) watch.onLate = end
    },
    pause: (watch) => {
      if (watch === undefined || watch.expires === Infinity) return
      watch.left = watch.expires - now()
      watch.expires = Infinity
    },
    resume: (watch) => {
      if (watch?.expires === Infinity) setAlarm((watch.expires = now() + watch.left))
    }
  }
}
