/** Counts what is on its way to one reader, from when it is sent until it has been written. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Weight from "../protocol/Weight.ts"
import { type Account, Claim, overhead } from "./Budget.ts"

export class Outbox {
  readonly claim: Claim
  /** A write that was interrupted may still be in the transport's buffer, until a later one has got through. */
  #stranded = 0
  #shrunk: Latch.Latch | undefined

  constructor(account: Account) {
    this.claim = new Claim(account)
  }

  /** Waits until no more than this is waiting to be written. */
  below(bytes: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (this.claim.bytes - this.#stranded <= bytes) return Effect.void
      this.#shrunk = Latch.makeUnsafe()
      return Effect.andThen(this.#shrunk.await, this.below(bytes))
    })
  }

  send(text: string, write: (text: string) => Effect.Effect<void>): Effect.Effect<void> {
    return Effect.suspend(() => {
      const cost = Weight.ofUnsent(text) + overhead.unsentMessage
      this.claim.set(this.claim.bytes + cost)
      return Effect.onExitPrimitive(write(text), ({ _tag }) => {
        const stranded = _tag === "Success" ? 0 : Math.max(this.#stranded, cost)
        this.claim.set(this.claim.bytes - cost - this.#stranded + stranded)
        this.#stranded = stranded
        this.#shrunk?.openUnsafe()
        return undefined
      })
    })
  }
}
