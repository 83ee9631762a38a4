/** The requests that a server is working on, grouped by connection or session so that they can be counted and cancelled. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { type Id, keyOf } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"

export interface InFlight {
  /**
   * Runs a request's work, and gives undefined if it is cancelled. With `detached`, it goes on when the caller is
   * interrupted, because in a legacy session a disconnect is no cancellation.
   */
  readonly run: <A>(
    group: string | undefined,
    id: Id,
    work: Effect.Effect<A>,
    detached: boolean
  ) => Effect.Effect<A | undefined>
  /** By the key of their id. */
  readonly of: (group: string) => ReadonlyMap<unknown, Fiber.Fiber<unknown>> | undefined
  /** Returns whether the request was here to cancel. */
  readonly cancel: (group: string, id: unknown) => boolean
  readonly cancelAll: (group: string) => void
  /** Whether this is the fiber of a cancelled request, for which nothing more may be sent. */
  readonly wasCancelled: (fiber: Fiber.Fiber<unknown, unknown> | undefined) => boolean
  /** Counts a fiber as in flight, so that draining waits for it. */
  readonly hold: (fiber: Fiber.Fiber<unknown>) => void
  /** Waits until nothing is in flight. */
  readonly idle: Effect.Effect<void>
}

export const make = (fork: Fork): InFlight => {
  const groups = new Map<string, Map<unknown, Fiber.Fiber<unknown>>>()
  const idle = Latch.makeUnsafe(true)
  const cancelled = new WeakSet<Fiber.Fiber<unknown, unknown>>()
  let count = 0
  const stop = (fiber: Fiber.Fiber<unknown>): void => {
    cancelled.add(fiber)
    fiber.interruptUnsafe()
  }
  const valueOf = <A>(exit: Exit.Exit<A>): Effect.Effect<A | undefined> =>
    Exit.isSuccess(exit) ? exit : Effect.undefined

  const track = (group: string | undefined, id: Id, fiber: Fiber.Fiber<unknown>): void => {
    if (count++ === 0) idle.closeUnsafe()
    const members = group === undefined ? undefined : (groups.get(group) ?? new Map<unknown, Fiber.Fiber<unknown>>())
    if (group !== undefined && members !== undefined) groups.set(group, members.set(keyOf(id), fiber))
    fiber.addObserver(() => {
      members?.delete(keyOf(id))
      if (group !== undefined && members?.size === 0) groups.delete(group)
      if (--count === 0) idle.openUnsafe()
    })
  }

  return {
    run: (group, id, work, detached) =>
      // The work starts at once, and in process it may cancel its own request before it first waits.
      Effect.uninterruptibleMask((restore) => {
        const fiber = fork(work)
        const exit = fiber.pollUnsafe()
        if (exit !== undefined) return valueOf(exit)
        track(group, id, fiber)
        const result = Effect.flatMap(restore(Fiber.await(fiber)), valueOf)
        return detached ? result : Effect.onInterrupt(result, () => Fiber.interrupt(fiber))
      }),
    of: (group) => groups.get(group),
    cancel: (group, id) => {
      const fiber = groups.get(group)?.get(keyOf(id))
      if (fiber !== undefined) stop(fiber)
      return fiber !== undefined
    },
    cancelAll: (group) => groups.get(group)?.forEach(stop),
    wasCancelled: (fiber) => fiber !== undefined && cancelled.has(fiber),
    hold: (fiber) => track(undefined, 0, fiber),
    idle: idle.await
  }
}
