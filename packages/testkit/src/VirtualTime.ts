/**
 * Runs a program on Effect's TestClock with nobody to turn it. The program's fibers share one queue of tasks, so it is
 * known when all of them wait: then the clock jumps to the next timer, and with no timer left they wait for ever.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Scheduler from "effect/Scheduler"
import * as TestClock from "effect/testing/TestClock"
import * as Outside from "./Outside.ts"

/** A program on virtual time can never end: nothing is left to wake it, or it was still going at the horizon. */
export class Deadlock extends Data.TaggedError("Deadlock")<{ readonly message: string; readonly atMs: number }> {}

/** Settings for one run. */
export interface Options {
  /** When to give up on a program whose timers never run out. Default 1 day. */
  readonly horizon?: Duration.Input | undefined
  /** Seeds Effect's `Random`. Default 0. */
  readonly seed?: string | number | undefined
}

const tasksPerInstant = 1_000_000

/** Seeding costs more than many a whole run, so it waits for the first draw. */
const seeded = (seed: string | number): Random.Random => {
  let source: Random.Random | undefined
  const random = () => (source ??= Effect.runSync(Random.withSeed(Random.Random, seed)))
  return { nextIntUnsafe: () => random().nextIntUnsafe(), nextDoubleUnsafe: () => random().nextDoubleUnsafe() }
}

/** The clock, and when its next timer rings, which it does not tell before effect 4.2. */
const withTimers = (clock: TestClock.TestClock): { clock: TestClock.TestClock; nextTimer: () => number } => {
  const timers = new Set<{ readonly atMs: number }>()
  const sleep = (duration: Duration.Duration): Effect.Effect<void> =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        const timer = { atMs: clock.currentTimeMillisUnsafe() + Duration.toMillis(duration) }
        timers.add(timer)
        return timer
      }),
      () => clock.sleep(duration),
      (timer) => Effect.sync(() => timers.delete(timer))
    )
  return {
    clock: { ...clock, sleep },
    nextTimer: () => [...timers].reduce((next, { atMs }) => Math.min(next, atMs), Infinity)
  }
}

/**
 * Runs an effect with its clock starting at 0. Time stands still while it awaits a promise, for 5 real seconds at most.
 * On effect 4.1, a promise of the program's own gets only one turn of the event loop.
 */
export const run: <A, E, R>(effect: Effect.Effect<A, E, R>, options?: Options) => Effect.Effect<A, E | Deadlock, R> =
  Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>, options: Options = {}) {
    const horizon = Duration.toMillis(Duration.fromInputUnsafe(options.horizon ?? "1 day"))
    const { clock, nextTimer } = withTimers(yield* TestClock.make())
    let tasks: Array<() => void> = []
    let budget = tasksPerInstant
    const flush = (): void => {
      while (tasks.length > 0 && budget > 0) {
        const batch = tasks
        tasks = []
        budget -= batch.length
        for (const task of batch) task()
      }
    }
    const dispatcher: Scheduler.SchedulerDispatcher = { scheduleTask: (task) => void tasks.push(task), flush }
    const scheduler: Scheduler.Scheduler = {
      executionMode: "async",
      shouldYield: (fiber) => fiber.currentOpCount >= 2048,
      makeDispatcher: () => dispatcher
    }
    const outside = Outside.make()
    const fork = Effect.runForkWith(
      (yield* Effect.context<R>()).pipe(
        Context.add(Clock.Clock, clock),
        Context.add(Random.Random, seeded(options.seed ?? 0)),
        Context.add(Scheduler.Scheduler, scheduler),
        Context.merge(outside.services)
      )
    )

    // Turning the clock once stops it from warning, on a real timer, that nobody turns it.
    const fiber = fork(Effect.andThen(clock.adjust(0), effect))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        budget = tasksPerInstant
        fiber.interruptUnsafe()
        flush()
      })
    )
    const stuck = (why: string) => {
      const atMs = clock.currentTimeMillisUnsafe()
      return new Deadlock({ atMs, message: `Deadlock at ${atMs} ms: ${why}.` })
    }
    while (true) {
      flush()
      // One real turn of the event loop lets promises settle before time moves.
      if (fiber.pollUnsafe() === undefined) yield* Effect.yieldNow
      const exit = fiber.pollUnsafe()
      if (exit !== undefined) return yield* exit
      if (budget <= 0) return yield* stuck("fibers keep waking each other and time never passes")
      if (tasks.length > 0) continue
      if (outside.isAwaited()) {
        yield* outside.next
        continue
      }
      const next = nextTimer()
      if (next === Infinity) return yield* stuck("every fiber is waiting and no timer is set")
      if (next > horizon) return yield* stuck(`the next timer is past the horizon of ${horizon} ms`)
      budget = tasksPerInstant
      fork(clock.setTime(next))
    }
  }, Effect.scoped)
