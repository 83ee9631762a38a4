/**
 * The clients that are listening to this server for changes: modern subscriptions and legacy sessions.
 *
 * A change is held once, however many wait for it. Each subscriber has a queue and a fiber of its own, so one that is
 * slow costs the others nothing.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type { Codec, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Weight from "../protocol/Weight.ts"
import type { Fork } from "../runtime/Background.ts"
import { Account, type Budget, Claim } from "./Budget.ts"
import { type End, Feed, type Subscriber } from "./Feed.ts"

export interface Subscribers {
  /** Feeds a subscriber to its end. */
  readonly serve: (subscriber: Subscriber) => Effect.Effect<End>
  /** Offers a notification to every subscriber, or to those at one address, and waits for those that are behind. */
  readonly tell: (notification: Notification, address?: string) => Effect.Effect<void>
  /** The same in two steps: it is offered at once, and what this returns is the wait. */
  readonly begin: (notification: Notification, address?: string) => Effect.Effect<void>
  /** The same with no wait, for a source that others share. */
  readonly post: (notification: Notification, address?: string) => Effect.Effect<void>
  /** The subscriber at an address, if there is one now. */
  readonly at: (address: string) => Subscriber | undefined
  /** Waits until there is a subscriber at an address. */
  readonly reach: (address: string) => Effect.Effect<Subscriber>
  /** Ends the subscribers that match, once they have what was queued for them. */
  readonly dismiss: (which: (subscriber: Subscriber) => boolean) => void
}

export interface Options {
  readonly limits: Limits
  readonly codec: Codec
  readonly budget: Budget
  readonly fork: Fork
}

export const make = (options: Options): Subscribers => {
  const { limits, codec, budget } = options
  const feeds = new Map<Subscriber, Feed>()
  const everyone = new Account(budget)
  const joined = Latch.makeUnsafe()
  const at: Subscribers["at"] = (address) => [...feeds.keys()].findLast((subscriber) => subscriber.address === address)
  const reach: Subscribers["reach"] = (address) =>
    Effect.suspend(() => {
      const subscriber = at(address)
      return subscriber === undefined ? Effect.andThen(joined.await, reach(address)) : Effect.succeed(subscriber)
    })

  /**
   * Where memory is short, it is taken from those who have left the most unread, if that is more than `spared`. What one
   * client lacks is never taken from another.
   */
  const makeRoom = (account: Account, isShort: () => boolean, spared: number): void => {
    if (!isShort()) return
    const mayCut = ({ size, subscriber }: Feed): boolean =>
      size > spared && (account === everyone || subscriber.account === account)
    for (const feed of [...feeds.values()].filter(mayCut).sort((a, b) => b.size - a.size)) {
      feed.cut("memoryBytes")
      if (!isShort()) return
    }
  }

  const shared = { ...options, makeRoom }

  /** Returns the wait for each subscriber that is now behind. */
  const offer = (notification: Notification, address: string | undefined): Array<Fiber.Fiber<unknown>> => {
    const isAddressed = address !== undefined
    const wants = ({ address: own, refresh, select }: Subscriber): boolean =>
      isAddressed ? own === address : refresh !== undefined || select(notification, false) !== undefined
    const readers: Array<Feed> = []
    for (const [subscriber, feed] of feeds) if (wants(subscriber)) readers.push(feed)
    if (readers[0] === undefined) return []
    const text = codec.stringify(notification)
    const account = isAddressed ? readers[0].subscriber.account : everyone
    const bytes = Weight.ofMessage(text, codec.isVerbatim, limits.nesting) + 16 * readers.length
    makeRoom(account, () => account.refusal(bytes, "work") !== undefined, 0)
    const claim = new Claim(account, bytes)
    const change = { notification, isAddressed, size: text.length, unsent: Weight.ofUnsent(text), claim }
    const waits = readers.flatMap((feed) => feed.add(change) ?? [])
    claim.release()
    return waits
  }

  // Subscribers wake on a timer, and a Worker drops the timers of a request that has been answered.
  const handOver = Effect.yieldNow

  const begin: Subscribers["begin"] = (notification, address) =>
    Effect.andThen(Fiber.awaitAll(offer(notification, address)), handOver)

  return {
    at,
    reach,

    serve: Effect.fnUntraced(function* (subscriber) {
      const feed = new Feed(subscriber, shared)
      feeds.set(subscriber, feed)
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          feeds.delete(subscriber)
          feed.cut("dismissed")
        })
      )
      yield* joined.release
      return yield* feed.run()
    }, Effect.scoped),

    begin,
    tell: (notification, address) => Effect.suspend(() => begin(notification, address)),

    post: (notification, address) =>
      Effect.suspend(() => {
        offer(notification, address)
        return handOver
      }),

    dismiss: (which) => {
      for (const [subscriber, feed] of feeds) if (which(subscriber)) feed.dismiss()
    }
  }
}
