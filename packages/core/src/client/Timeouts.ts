/**
 * Ends the calls that outlive their timeout or their client. They share one timer, because a timer and a race for
 * each would cost as much as all the rest of a call.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Fork } from "../runtime/Background.ts"
import { Roster } from "../runtime/Roster.ts"

export type Why = "late" | "closed"

/** Stops a call's clock for the length of a wait that has a bound of its own. */
export type Untimed = <A, E>(wait: Effect.Effect<A, E>) => Effect.Effect<A, E>

/** Runs a call, timed from now. If it has to be ended, it is interrupted, and then fails with the error for the reason. */
export type Timeouts = <A, E>(
  call: (untimed: Untimed) => Effect.Effect<A, E>,
  ms: number,
  errorOf: (why: Why) => E
) => Effect.Effect<A, E>

type Call = Fiber.Fiber<unknown, unknown>

interface Watch {
  expires: number
  why: Why | undefined
}

const atOnce = { startImmediately: true }

export const make = (clock: Clock.Clock, fork: Fork, closing: Effect.Effect<void>): Timeouts => {
  const watched = new Roster<Call, Watch>()
  const now = (): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  /** It is set for no later than the first expiry, and only while there are calls, so that it keeps no process alive. */
  let alarm: { readonly at: number; readonly fiber: Fiber.Fiber<void> } | undefined

  const end = (why: Why, until: number): void => {
    for (const [call, watch] of [...watched.entries].filter(([, { expires }]) => expires <= until)) {
      watched.delete(call)
      watch.why = why
      call.interruptUnsafe()
    }
  }

  const setAlarm = (at: number): void => {
    if (at >= (alarm?.at ?? Infinity)) return
    alarm?.fiber.interruptUnsafe()
    const ring = (): void => {
      alarm = undefined
      end("late", Math.max(at, now()))
      setAlarm([...watched.entries.values()].reduce((first, { expires }) => Math.min(first, expires), Infinity))
    }
    // A wait of no time would ring before `alarm` is set.
    alarm = { at, fiber: fork(Effect.map(Effect.sleep(Math.max(at - now(), 1)), ring)) }
  }

  const release = (call: Call): void => {
    watched.delete(call)
    if (watched.entries.size > 0) return
    alarm?.fiber.interruptUnsafe()
    alarm = undefined
  }

  const pause = <A, E>(watch: Watch, wait: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.suspend(() => {
      const left = watch.expires - now()
      watch.expires = Infinity
      const resume = Effect.sync(() => {
        watch.expires = now() + left
        setAlarm(watch.expires)
      })
      return Effect.ensuring(wait, resume)
    })

  fork(Effect.map(closing, () => end("closed", Infinity)))

  return (start, ms, errorOf) => {
    const watch: Watch = { expires: now() + ms, why: undefined }
    const effect = start((wait) => pause(watch, wait))
    return Effect.flatMap(Effect.forkChild(effect, atOnce), (call) => {
      watched.set(call, watch)
      setAlarm(watch.expires)
      call.addObserver(() => release(call))
      return Effect.flatMap(
        Effect.onExit(Fiber.await(call), (wait) => (Exit.isSuccess(wait) ? Effect.void : Fiber.interrupt(call))),
        (exit) => (watch.why === undefined || Exit.isSuccess(exit) ? exit : Effect.fail(errorOf(watch.why)))
      )
    })
  }
}
