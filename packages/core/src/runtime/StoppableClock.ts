/** A clock whose timers stand still during some work. The time of day runs on. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

export interface StoppableClock {
  /** Runs an effect on the clock. */
  readonly provide: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Stops the clock while an effect runs, on the clock beneath. Only one may run at a time. */
  readonly stoppedDuring: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
}

export const make = (): StoppableClock => {
  const beneath = new WeakMap<Clock.Clock, Clock.Clock>()
  const running = Latch.makeUnsafe(true)
  let lost = 0n
  let stoppedAt: bigint | undefined

  const over = (base: Clock.Clock): Clock.Clock => {
    const now = (): bigint => (stoppedAt ?? base.monotonicTimeNanosUnsafe()) - lost
    const sleep = (duration: Duration.Duration): Effect.Effect<void> =>
      Effect.flatMap(running.await, () => {
        const [before, start] = [lost, now()]
        return Effect.flatMap(Effect.andThen(base.sleep(duration), running.await), () =>
          lost === before ? Effect.void : sleep(Duration.subtract(duration, Duration.nanos(now() - start)))
        )
      })
    const clock: Clock.Clock = {
      currentTimeMillisUnsafe: () => base.currentTimeMillisUnsafe(),
      currentTimeMillis: base.currentTimeMillis,
      currentTimeNanosUnsafe: () => base.currentTimeNanosUnsafe(),
      currentTimeNanos: base.currentTimeNanos,
      monotonicTimeNanosUnsafe: now,
      monotonicTimeNanos: Effect.sync(now),
      sleep
    }
    beneath.set(clock, base)
    return clock
  }

  return {
    provide: (effect) =>
      Clock.clockWith((clock) =>
        beneath.has(clock) ? effect : Effect.provideService(effect, Clock.Clock, over(clock))
      ),
    stoppedDuring: (effect) =>
      Clock.clockWith((clock) => {
        const base = beneath.get(clock) ?? clock
        const stop = Effect.sync(() => {
          running.closeUnsafe()
          return (stoppedAt = base.monotonicTimeNanosUnsafe())
        })
        const restart = (since: bigint): Effect.Effect<boolean> =>
          Effect.suspend(() => {
            lost += base.monotonicTimeNanosUnsafe() - since
            stoppedAt = undefined
            return running.open
          })
        return Effect.acquireUseRelease(stop, () => Effect.provideService(effect, Clock.Clock, base), restart)
      })
  }
}
