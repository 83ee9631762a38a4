/** The changes that wait for one subscriber, and the sending of them at its own pace. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type { Codec, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Fork } from "../runtime/Background.ts"
import { type Account, type Claim, overhead } from "./Budget.ts"

export interface Subscriber {
  /** The legacy session, or the connection of a modern subscription, by which it can be dismissed. */
  readonly group: string | undefined
  /** The name under which it can be told something alone. A legacy session has its id. */
  readonly address: string
  readonly account: Account
  /** The notification as this subscriber must get it, or undefined if it is for all and this one has not asked for it. */
  readonly select: (notification: Notification, isAddressed: boolean) => Notification | undefined
  /** Brings `select` up to date, once for all the changes that are waiting. */
  readonly refresh?: ((changes: ReadonlyArray<Notification>) => Effect.Effect<void>) | undefined
  readonly send: (text: string) => Effect.Effect<void>
  /** Runs first, when nothing can be missed any more. */
  readonly greet?: Effect.Effect<void> | undefined
}

/** It was dismissed, or it was cut off for not reading, at this limit. */
export type End = "dismissed" | "backlog" | "memoryBytes"

/** A notification, as all who wait for it share it. */
export interface Change {
  readonly notification: Notification
  readonly isAddressed: boolean
  /** The length of its text. */
  readonly size: number
  /** What that text takes on its way to one reader. */
  readonly unsent: number
  readonly claim: Claim
}

interface Options {
  readonly limits: Limits
  readonly codec: Codec
  readonly fork: Fork
  /** Cuts off an account's readers that have left more than `spared` unread, for as long as memory is short. */
  readonly makeRoom: (account: Account, isShort: () => boolean, spared: number) => void
}

/** How long a reader may stay past its backlog before it is cut off. */
const graceMs = 5000

export class Feed {
  readonly subscriber: Subscriber
  /** The length of all that waits. */
  size = 0
  readonly #options: Options
  #arriving: Array<Change> = []
  /** Older changes, for which `select` is up to date. The next one is last. */
  #ready: Array<Change> = []
  #isOpen = true
  #grace: Fiber.Fiber<void> | undefined
  readonly #stirred = Latch.makeUnsafe()
  readonly #ended = Deferred.makeUnsafe<End>()

  constructor(subscriber: Subscriber, options: Options) {
    this.subscriber = subscriber
    this.#options = options
  }

  #isBehind(): boolean {
    const { backlog, messageBytes } = this.#options.limits
    return this.#arriving.length + this.#ready.length > backlog || this.size > messageBytes
  }

  /** If the reader is then behind, it returns a fiber that ends when it has caught up or has been cut off. */
  add(change: Change): Fiber.Fiber<void> | undefined {
    if (!this.#isOpen) return undefined
    this.#arriving.push(change)
    this.size += change.size
    change.claim.retain()
    if (this.#isBehind())
      this.#grace ??= this.#options.fork(Effect.map(Effect.sleep(graceMs), () => this.cut("backlog")))
    this.#stirred.openUnsafe()
    return this.#grace
  }

  #drop({ size, claim }: Change): void {
    this.size -= size
    claim.release()
    if (this.#grace === undefined || this.#isBehind()) return
    const grace = this.#grace
    this.#grace = undefined
    grace.interruptUnsafe()
  }

  /** Ends once it has what waits. */
  dismiss(): void {
    this.#isOpen = false
    this.#stirred.openUnsafe()
  }

  /** Ends now. */
  cut(end: End): void {
    this.#isOpen = false
    for (const change of [...this.#arriving.splice(0), ...this.#ready.splice(0)]) this.#drop(change)
    Deferred.doneUnsafe(this.#ended, Effect.succeed(end))
  }

  #sendNext(): Effect.Effect<void> {
    const change = this.#ready.pop()
    if (change === undefined) return Effect.void
    const selected = this.subscriber.select(change.notification, change.isAddressed)
    this.#drop(change)
    return selected === undefined ? Effect.void : this.subscriber.send(this.#options.codec.stringify(selected))
  }

  /** Does the next thing that there is to do, and gives the end if that has come. */
  #step(): Effect.Effect<End | void> {
    const { account, refresh } = this.subscriber
    const unsent = this.#ready.at(-1)?.unsent
    if (unsent !== undefined) {
      if (unsent <= overhead.subscription) return this.#sendNext()
      this.#options.makeRoom(account, () => account.refusal(unsent, "reply") !== undefined, this.size)
      return Effect.flatMap(account.room(unsent, "reply"), (refusal): Effect.Effect<End | void> =>
        refusal === undefined ? this.#sendNext() : Effect.succeed("memoryBytes")
      )
    }
    if (this.#arriving.length > 0) {
      this.#ready = this.#arriving.splice(0).toReversed()
      return refresh?.(this.#ready.map(({ notification }) => notification)) ?? Effect.void
    }
    if (!this.#isOpen) return Effect.succeed("dismissed")
    this.#stirred.closeUnsafe()
    return this.#stirred.await
  }

  run(): Effect.Effect<End> {
    const feeding: Effect.Effect<End> = Effect.flatMap(
      Effect.suspend(() => this.#step()),
      (end) => (typeof end === "string" ? Effect.succeed(end) : feeding)
    )
    return Effect.raceFirst(Deferred.await(this.#ended), Effect.andThen(this.subscriber.greet ?? Effect.void, feeding))
  }
}
