/** Notifications waiting for one reader: at most `backlog` of them, and together no larger than one message may be. */
import * as Arr from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Limits } from "../protocol/Limits.ts"

export interface Backlog<A, E> {
  /** Waits for room. Once the scope has closed, it drops the item. */
  readonly offer: (item: A) => Effect.Effect<void>
  readonly stream: Stream.Stream<A, E>
  /** Ends `stream` after what is waiting. */
  readonly end: (cause: Cause.Cause<E | Cause.Done>) => void
}

export const make = Effect.fnUntraced(function* <A, E = never>(
  limits: Pick<Limits, "backlog" | "messageBytes">,
  sizeOf: (item: A) => number
): Effect.fn.Return<Backlog<A, E>, never, Scope.Scope> {
  // Each item takes at least one share, so one budget keeps both bounds.
  const share = limits.messageBytes / limits.backlog
  const sharesOf = (item: A): number => Math.min(Math.ceil(sizeOf(item) / share) || 1, limits.backlog)
  const room = Semaphore.makeUnsafe(limits.backlog)
  const queue = yield* Queue.unbounded<{ readonly item: A; readonly shares: number }, E | Cause.Done>()
  yield* Effect.addFinalizer(() => Effect.andThen(Queue.shutdown(queue), room.resize(Infinity)))
  return {
    offer: (item) => {
      const shares = sharesOf(item)
      return Effect.uninterruptibleMask((restore) =>
        Effect.map(restore(room.take(shares)), () => void Queue.offerUnsafe(queue, { item, shares }))
      )
    },
    stream: Stream.mapArrayEffect(Stream.fromQueue(queue), (entries) =>
      Effect.as(
        room.release(entries.reduce((sum, { shares }) => sum + shares, 0)),
        Arr.map(entries, ({ item }) => item)
      )
    ) as Stream.Stream<A, E>,
    end: (cause) => void Queue.failCauseUnsafe(queue, cause)
  }
})
