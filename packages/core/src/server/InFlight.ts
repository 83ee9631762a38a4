/** The requests that a server is working on, grouped by connection or session so that they can be counted and cancelled. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { type Id, keyOf } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Wait from "../runtime/Wait.ts"
import type { Claim } from "./Budget.ts"
import { Flights, type Member } from "./Flights.ts"
import * as Pacing from "./Pacing.ts"
import type { Source } from "./Source.ts"

/** The work for one message. */
export interface Flight {
  readonly group: string | undefined
  readonly id: Id
  readonly source: Source
  /** It stays held for as long as the work runs. */
  readonly claim: Claim
  /** Whether it goes on when its caller is interrupted, because in a legacy session a disconnect is no cancellation. */
  readonly detached: boolean
  /** Runs for as long as the caller waits, if it has to. */
  readonly meanwhile?: (() => Effect.Effect<never>) | undefined
}

export interface InFlight {
  /** Runs the work in a fiber of its own. */
  readonly run: <A>(flight: Flight, work: Effect.Effect<A>, ifCancelled: A) => Effect.Effect<A>
  /** Runs the work of a stream's request in the current fiber, which is its alone. A cancellation interrupts that. */
  readonly runHere: <A>(
    group: string,
    id: Id,
    source: Source,
    work: (fiber: Fiber.Fiber<unknown, unknown>) => Effect.Effect<A>
  ) => Effect.Effect<A>
  readonly count: (group: string | undefined) => number
  /** Whether a request with this id is in flight from this very stream or HTTP request. */
  readonly has: (group: string | undefined, id: Id, source: Source) => boolean
  /** Returns whether the id was known here. One that several requests have stops none of them. */
  readonly cancel: (group: string, id: unknown) => boolean
  readonly cancelAll: (group: string) => void
  /** Whether this is the fiber of a cancelled request, for which nothing more may be sent. */
  readonly wasCancelled: (fiber: Fiber.Fiber<unknown, unknown> | undefined) => boolean
  /** Counts a fiber as in flight, so that draining waits for it, and releases the claim at its end. */
  readonly hold: (fiber: Fiber.Fiber<unknown>, claim: Claim) => void
  /** Waits until nothing is in flight. */
  readonly idle: Effect.Effect<void>
}

export const make = (fork: Fork): InFlight => {
  const flights = new Flights()
  const idle = Latch.makeUnsafe(true)
  const cancelled = new WeakSet<Fiber.Fiber<unknown, unknown>>()
  let count = 0
  const stop = ({ fiber }: Member): void => {
    cancelled.add(fiber)
    fiber.interruptUnsafe()
  }

  const hold: InFlight["hold"] = (fiber, claim) => {
    if (count++ === 0) idle.closeUnsafe()
    fiber.addObserver(() => {
      claim.release()
      if (--count === 0) idle.openUnsafe()
    })
  }

  const enrol = (member: Member): void => {
    flights.add(member)
    member.fiber.addObserver(() => flights.remove(member))
  }

  return {
    run: ({ group, id, source, claim, detached, meanwhile }, work, ifCancelled) =>
      Wait.forFiber((resume) => {
        const fiber = fork(work)
        let aside: Fiber.Fiber<never> | undefined
        let isAwaited = true
        const stopWaiting = (): void => {
          isAwaited = false
          aside?.interruptUnsafe()
        }
        if (fiber.pollUnsafe() === undefined) {
          if (group !== undefined) enrol({ group, key: keyOf(id), fiber, source })
          hold(fiber, claim.retain())
          // Work that waits for nothing outside ends first, and is spared the timer.
          if (meanwhile !== undefined)
            Pacing.ifStill(
              () => isAwaited,
              () => (aside = fork(meanwhile()))
            )
        }
        fiber.addObserver((exit) => {
          stopWaiting()
          resume(Exit.isSuccess(exit) ? exit : Effect.succeed(ifCancelled))
        })
        if (!isAwaited) return undefined
        return Effect.suspend(() => {
          stopWaiting()
          return detached ? Effect.void : Fiber.interrupt(fiber)
        })
      }),
    runHere: (group, id, source, work) => {
      let member: Member | undefined
      const enrolled = Effect.withFiber((fiber) => {
        flights.add((member = { group, key: keyOf(id), fiber, source }))
        return work(fiber)
      })
      return Effect.onExitPrimitive(enrolled, (): undefined => {
        if (member !== undefined) flights.remove(member)
      })
    },
    count: (group) => (group === undefined ? 0 : flights.count(group)),
    // A stream is a group by itself, though on HTTP+SSE each of its messages has a source of its own.
    has: (group, id, source) =>
      group !== undefined &&
      flights.named(group, keyOf(id))?.some((member) => source.headers === undefined || member.source === source) ===
        true,
    cancel: (group, id) => {
      const members = flights.named(group, keyOf(id))
      if (members?.length === 1) members.forEach(stop)
      return members !== undefined
    },
    cancelAll: (group) => flights.all(group).forEach(stop),
    wasCancelled: (fiber) => fiber !== undefined && cancelled.has(fiber),
    hold,
    idle: idle.await
  }
}
