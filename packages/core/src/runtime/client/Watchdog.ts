/**
 * Ends the calls that outlive their timeout or their client. They share one timer, because a timer and a race for
 * each would cost as much as all the rest of a call.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Fork } from "../Background.ts"

export type Why = "late" | "closed"

/** Runs a call. If it has to be ended, it is interrupted, and then fails with the error for the reason. */
export type Watchdog = <A, E>(call: Effect.Effect<A, E>, ms: number, errorOf: (why: Why) => E) => Effect.Effect<A, E>

interface Watched {
  readonly fiber: Fiber.Fiber<unknown, unknown>
  readonly expires: number
  why: Why | undefined
}

export const make = (clock: Clock.Clock, fork: Fork, closing: Effect.Effect<void>): Watchdog => {
  const watched = new Set<Watched>()
  const now = (): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  /** It is set for no later than the first expiry, and only while there are calls, so that it keeps no process alive. */
  let alarm: { readonly at: number; readonly fiber: Fiber.Fiber<void> } | undefined

  const end = (why: Why, until: number): void => {
    for (const call of [...watched].filter(({ expires }) => expires <= until)) {
      watched.delete(call)
      call.why = why
      call.fiber.interruptUnsafe()
    }
  }

  const setAlarm = (at: number): void => {
    if (at >= (alarm?.at ?? Infinity)) return
    alarm?.fiber.interruptUnsafe()
    const ring = (): void => {
      alarm = undefined
      end("late", Math.max(at, now()))
      setAlarm([...watched].reduce((first, { expires }) => Math.min(first, expires), Infinity))
    }
    // A wait of no time would ring before `alarm` is set.
    alarm = { at, fiber: fork(Effect.map(Effect.sleep(Math.max(at - now(), 1)), ring)) }
  }

  const release = (call: Watched): void => {
    watched.delete(call)
    if (watched.size > 0) return
    alarm?.fiber.interruptUnsafe()
    alarm = undefined
  }

  fork(Effect.map(closing, () => end("closed", Infinity)))

  return (effect, ms, errorOf) =>
    Effect.flatMap(Effect.forkChild(effect, { startImmediately: true }), (fiber) => {
      const call: Watched = { fiber, expires: now() + ms, why: undefined }
      watched.add(call)
      setAlarm(call.expires)
      fiber.addObserver(() => release(call))
      return Effect.flatMap(
        Effect.onInterrupt(Fiber.await(fiber), () => Fiber.interrupt(fiber)),
        (exit) => (call.why === undefined || Exit.isSuccess(exit) ? exit : Effect.fail(errorOf(call.why)))
      )
    })
}
