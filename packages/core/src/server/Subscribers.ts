/** The clients that are listening to this server for changes: modern subscriptions and legacy sessions. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import type { Codec, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Backlog from "../runtime/Backlog.ts"

interface Subscriber {
  /** The legacy session, or the connection of a modern subscription, by which it can be dismissed. */
  readonly group: string | undefined
  /** The name under which it can be told something alone. A legacy session has its id. */
  readonly address: string
  /** The notification as this subscriber must get it, or undefined if it is for all and this one has not asked for it. */
  readonly select: (notification: Notification, isAddressed: boolean) => Effect.Effect<Notification | undefined>
  readonly send: (text: string) => Effect.Effect<void>
  /** Runs first, when nothing can be missed any more. */
  readonly greet?: Effect.Effect<void> | undefined
}

export interface Subscribers {
  /** Feeds a subscriber until it is dismissed, or is `cut` off for not reading. */
  readonly serve: (subscriber: Subscriber) => Effect.Effect<"dismissed" | "cut">
  /** Offers a notification to every subscriber, or to those at one address. */
  readonly tell: (notification: Notification, address?: string) => Effect.Effect<void>
  /** The subscriber at an address, if there is one now. */
  readonly at: (address: string) => Subscriber | undefined
  /** Waits until there is a subscriber at an address. */
  readonly reach: (address: string) => Effect.Effect<Subscriber>
  /** Ends the subscribers that match, once they have what was queued for them. */
  readonly dismiss: (which: (subscriber: Subscriber) => boolean) => void
}

/** A slow reader slows the publisher for this long. Then it is cut off, so that the others are still served. */
const graceMs = 5000

export const make = (limits: Limits, codec: Codec): Subscribers => {
  const members = new Map<
    Subscriber,
    { readonly backlog: Backlog.Backlog<string, never>; readonly cut: Deferred.Deferred<"cut"> }
  >()
  const joined = Latch.makeUnsafe()
  const at: Subscribers["at"] = (address) =>
    [...members.keys()].findLast((subscriber) => subscriber.address === address)
  const reach: Subscribers["reach"] = (address) =>
    Effect.suspend(() => {
      const subscriber = at(address)
      return subscriber === undefined ? Effect.andThen(joined.await, reach(address)) : Effect.succeed(subscriber)
    })
  return {
    at,
    reach,

    serve: Effect.fnUntraced(function* (subscriber) {
      const backlog = yield* Backlog.make(limits, (text: string) => text.length)
      const cut = yield* Deferred.make<"cut">()
      members.set(subscriber, { backlog, cut })
      yield* Effect.addFinalizer(() => Effect.sync(() => members.delete(subscriber)))
      yield* joined.release
      const feed = Effect.andThen(subscriber.greet ?? Effect.void, Stream.runForEach(backlog.stream, subscriber.send))
      return yield* Effect.raceFirst(Effect.as(feed, "dismissed" as const), Deferred.await(cut))
    }, Effect.scoped),

    tell: Effect.fnUntraced(function* (notification, address) {
      const waits: Array<Effect.Effect<unknown>> = []
      for (const [subscriber, { backlog, cut }] of members) {
        if (address !== undefined && subscriber.address !== address) continue
        const selected = yield* subscriber.select(notification, address !== undefined)
        if (selected === undefined) continue
        const text = codec.stringify(selected)
        if (yield* backlog.offerNow(text)) continue
        waits.push(
          Effect.timeoutOrElse(backlog.offer(text), {
            duration: graceMs,
            orElse: () => Deferred.succeed(cut, "cut")
          })
        )
      }
      yield* Effect.all(waits, { concurrency: "unbounded", discard: true })
      // Subscribers wake on a timer, and a Worker drops the timers of a request that has been answered.
      yield* Effect.yieldNow
    }),

    dismiss: (which) => {
      for (const [subscriber, { backlog }] of members) if (which(subscriber)) backlog.end(Cause.fail(Cause.Done()))
    }
  }
}
