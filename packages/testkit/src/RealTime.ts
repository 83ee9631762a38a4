/**
 * A clock for subjects with timers of their own: real time, sped up so that a scenario's waits stay short.
 *
 * Speed also magnifies each moment in which the process is busy or off the processor. So that no such moment decides a
 * race, what the simulation does at once is done in microtasks, where no timer can cut in, and its waits hang on one
 * standing tick, which after a hold-up is the most overdue timer and so runs before any of the subject's. A hold-up
 * can thus let a late answer beat a timeout, but not the reverse.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

export const defaultSpeed = 20

/** The speed of the run, by which a subject scales its own timeouts. */
export const Speed: Context.Reference<number | undefined> = Context.Reference<number | undefined>(
  "mcp-negotiate/testkit/Speed",
  { defaultValue: () => undefined }
)

export interface Options {
  readonly speed: number
  /**
   * Whether time in which the process was held up counts. It must for a client that keeps its own time, or its waits
   * would seem shorter than they were. It must not for a server, which would seem silent while its code was loading.
   */
  readonly countsHoldUps: boolean
}

/** A longer gap between ticks, in real milliseconds, is a hold-up. */
const longestTickMs = 5
/** Past this, tasks wait for a tick, so that peers which answer each other for ever cannot stop time. */
const tasksPerTick = 2000

const makeQueue = () => {
  const tasks: Array<() => void> = []
  let budget = tasksPerTick
  const flush = (): void => {
    while (tasks.length > 0 && budget-- > 0) tasks.shift()?.()
  }
  const scheduleTask = (task: () => void): void => {
    if (tasks.push(task) === 1) queueMicrotask(flush)
  }
  const scheduler: Scheduler.Scheduler = {
    executionMode: "async",
    shouldYield: (fiber) => fiber.currentOpCount >= 2048,
    makeDispatcher: () => ({ scheduleTask, flush })
  }
  const allow = (count: number): void => {
    budget = count
    flush()
  }
  return { scheduler, allow }
}

const start = ({ speed, countsHoldUps }: Options) => {
  const { scheduler, allow } = makeQueue()
  const sleepers = new Set<{ readonly due: number; readonly wake: () => void }>()
  let [now, tickedAt] = [0, performance.now()]

  const tick = (): void => {
    const gap = performance.now() - tickedAt
    tickedAt += gap
    const until = now + speed * (countsHoldUps ? gap : Math.min(gap, longestTickMs))
    allow(tasksPerTick)
    while (true) {
      const [next] = [...sleepers].filter(({ due }) => due <= until).toSorted((a, b) => a.due - b.due)
      if (next === undefined) break
      sleepers.delete(next)
      now = next.due
      next.wake()
      allow(tasksPerTick)
    }
    now = until
  }
  const ticking = setInterval(tick, 1)

  const millis = () => Math.floor(now)
  const nanos = () => BigInt(millis()) * 1_000_000n
  const clock: Clock.Clock = {
    currentTimeMillisUnsafe: millis,
    currentTimeMillis: Effect.sync(millis),
    currentTimeNanosUnsafe: nanos,
    currentTimeNanos: Effect.sync(nanos),
    monotonicTimeNanosUnsafe: nanos,
    monotonicTimeNanos: Effect.sync(nanos),
    sleep: (duration) =>
      Duration.toMillis(duration) <= 0
        ? Effect.yieldNow
        : Effect.callback((resume) => {
            const sleeper = { due: now + Duration.toMillis(duration), wake: () => resume(Effect.void) }
            sleepers.add(sleeper)
            return Effect.sync(() => sleepers.delete(sleeper))
          })
  }
  return {
    context: Context.make(Clock.Clock, clock).pipe(
      Context.add(Scheduler.Scheduler, scheduler),
      Context.add(Speed, speed)
    ),
    stop: (): void => {
      clearInterval(ticking)
      queueMicrotask(() => allow(Infinity))
    }
  }
}

export const run = <A, E, R>(effect: Effect.Effect<A, E, R>, options: Options): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    // A run may be all microtasks, and a series of them must leave the event loop its turns.
    Effect.map(Effect.yieldNow, () => start(options)),
    ({ context }) => Effect.provideContext(effect, context),
    ({ stop }) => Effect.sync(stop)
  )
