/**
 * Ends the calls that outlive their timeout. They share one timer, because a timer and a race for each would cost as
 * much as all the rest of a call.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Fork } from "../runtime/Background.ts"
import { Roster } from "../runtime/Roster.ts"

/** A call's clock, which is stopped for a wait that has a bound of its own. Either may be called twice. */
export interface Stopwatch {
  readonly stop: () => void
  readonly start: () => void
}

/** Runs a call, timed from now. If it takes too long, it is interrupted, and then fails with the error. */
export type Timeouts = <A, E>(
  call: (stopwatch: Stopwatch) => Effect.Effect<A, E>,
  ms: number,
  late: () => E
) => Effect.Effect<A, E>

type Call = Fiber.Fiber<unknown, unknown>

interface Watch<E = unknown> {
  /** Infinity while it is stopped. */
  expires: number
  left: number
  readonly late: () => E
  error: E | undefined
}

const atOnce = { startImmediately: true }

export const make = (clock: Clock.Clock, fork: Fork): Timeouts => {
  const watched = new Roster<Call, Watch>()
  const now = (): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  /** It is set for no later than the first expiry, and only while there are calls, so that it keeps no process alive. */
  let alarm: { readonly at: number; readonly fiber: Fiber.Fiber<void> } | undefined

  const ring = (at: number): void => {
    alarm = undefined
    const until = Math.max(at, now())
    for (const [call, watch] of [...watched.entries].filter(([, { expires }]) => expires <= until)) {
      watched.delete(call)
      watch.error = watch.late()
      call.interruptUnsafe()
    }
    setAlarm([...watched.entries.values()].reduce((first, { expires }) => Math.min(first, expires), Infinity))
  }

  const setAlarm = (at: number): void => {
    if (at >= (alarm?.at ?? Infinity)) return
    alarm?.fiber.interruptUnsafe()
    // A wait of no time would ring before `alarm` is set.
    alarm = { at, fiber: fork(Effect.map(Effect.sleep(Math.max(at - now(), 1)), () => ring(at))) }
  }

  const release = (call: Call): void => {
    watched.delete(call)
    if (watched.entries.size > 0) return
    alarm?.fiber.interruptUnsafe()
    alarm = undefined
  }

  const stopwatchOf = (watch: Watch): Stopwatch => ({
    stop: () => {
      if (watch.expires !== Infinity) watch.left = watch.expires - now()
      watch.expires = Infinity
    },
    start: () => {
      if (watch.expires === Infinity) setAlarm((watch.expires = now() + watch.left))
    }
  })

  return <A, E>(start: (stopwatch: Stopwatch) => Effect.Effect<A, E>, ms: number, late: () => E) => {
    const watch: Watch<E> = { expires: now() + ms, left: ms, late, error: undefined }
    return Effect.flatMap(Effect.forkChild(start(stopwatchOf(watch)), atOnce), (call) => {
      watched.set(call, watch)
      setAlarm(watch.expires)
      call.addObserver(() => release(call))
      return Effect.flatMap(
        Effect.onExit(Fiber.await(call), (wait) => (Exit.isSuccess(wait) ? Effect.void : Fiber.interrupt(call))),
        (exit) => (watch.error === undefined || Exit.isSuccess(exit) ? exit : Effect.fail(watch.error))
      )
    })
  }
}
