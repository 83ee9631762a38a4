/**
 * The count of the memory that a server holds for its clients. A `Claim` is one thing that is held, and an `Account` is
 * all of one client's. Whether a claim may grow is for the admission rules to say.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Admission from "../machines/server/Admission.ts"
import type { Refusal } from "../machines/server/Refusal.ts"
import { oldSpaceBytes } from "../runtime/OldSpace.ts"

type Use = Admission.Demand["use"]

/** What each takes beyond its messages, measured on Node and rounded up. A request's covers a small reply too. */
export const overhead = {
  httpRequest: 32 * 1024,
  streamRequest: 12 * 1024,
  /** On top of its request, with what its socket buffers before a writer has to wait. */
  subscription: 24 * 1024,
  connection: 96 * 1024,
  session: 1024,
  unsentMessage: 2048
} as const

/** How long a reader is kept waiting for room. */
export const patienceMs = 5000

/** A waiter asks again, since a Worker lets no request wake another. */
const pauseMs = 50

const patiently = (
  ask: (mayWait: boolean) => Admission.MemoryCommand,
  ms: number
): Effect.Effect<Refusal | undefined> =>
  Effect.suspend(() => {
    const command = ask(ms > 0)
    if (command._tag === "Wait") return Effect.andThen(Effect.sleep(pauseMs), patiently(ask, ms - pauseMs))
    return command._tag === "Take" ? Effect.undefined : Effect.succeed(command)
  })

export class Budget {
  readonly limit: number
  used = 0
  /** What is held by the readers that are waiting for more. */
  waiting = 0
  readonly #accounts = new Map<string, Account>()
  #sweepAt = 64

  constructor(limit: number) {
    this.limit = limit
  }

  /** A client is the caller that `authorize` names, or else an address. Those with neither are one client. */
  accountOf(caller: string | undefined, address = ""): Account {
    const key = caller === undefined ? address : ` ${caller}`
    let account = this.#accounts.get(key)
    if (account !== undefined) return account
    if (this.#accounts.size >= this.#sweepAt) {
      for (const [other, { held }] of this.#accounts) if (held === 0) this.#accounts.delete(other)
      this.#sweepAt = 64 + 2 * this.#accounts.size
    }
    this.#accounts.set(key, (account = new Account(this)))
    return account
  }
}

export class Account {
  readonly budget: Budget
  held = 0

  constructor(budget: Budget) {
    this.budget = budget
  }

  judge(bytes: number, more: number, use: Use, mayWait: boolean): Admission.MemoryCommand {
    const { limit, used } = this.budget
    return Admission.memory({ limit, used, held: this.held, bytes, more, use, mayWait }).command
  }

  /** Why something new could not be held now, if it could not. */
  refusal(bytes: number, use: Use): Refusal | undefined {
    const command = this.judge(bytes, bytes, use, false)
    return command._tag === "Refuse" ? command : undefined
  }

  /** Waits until it could be, or gives the refusal. */
  room(bytes: number, use: Use): Effect.Effect<Refusal | undefined> {
    return patiently((mayWait) => this.judge(bytes, bytes, use, mayWait), patienceMs)
  }
}

export class Claim {
  readonly account: Account
  bytes = 0
  #holders = 1
  readonly #whole: Claim | undefined

  /** A claim that is part of a `whole` keeps that held too. */
  constructor(account: Account, bytes = 0, whole?: Claim) {
    this.account = account
    this.#whole = whole?.retain()
    this.set(bytes)
  }

  /** Counts what is held already, whether or not there is room. */
  set(bytes: number): void {
    if (this.#holders === 0) return
    this.account.held += bytes - this.bytes
    this.account.budget.used += bytes - this.bytes
    this.bytes = bytes
  }

  #ask(bytes: number, use: Use, mayWait: boolean): Admission.MemoryCommand {
    const command = this.account.judge(bytes, bytes - this.bytes, use, mayWait)
    if (command._tag === "Take") this.set(bytes)
    return command
  }

  /** Becomes this large, or gives the refusal. */
  resize(bytes: number, use: Use): Refusal | undefined {
    const command = this.#ask(bytes, use, false)
    return command._tag === "Refuse" ? command : undefined
  }

  /**
   * The same for a message that is being read, whose sender can be kept waiting. It holds at least `meanwhile` then.
   * Those who wait keep what they have, so only a few may, or they would all be waiting for each other.
   */
  grow(bytes: number, ms: number, meanwhile = 0): Effect.Effect<Refusal | undefined> {
    return Effect.suspend(() => {
      const { budget } = this.account
      const kept = Math.max(this.bytes, meanwhile)
      const mayWait = ms > 0 && (budget.waiting === 0 || budget.waiting + kept <= budget.limit / 32)
      const command = this.#ask(bytes, "reading", mayWait)
      if (command._tag !== "Wait") return Effect.succeed(command._tag === "Take" ? undefined : command)
      return Effect.acquireUseRelease(
        Effect.sync(() => {
          this.set(kept)
          budget.waiting += kept
        }),
        () => patiently((again) => this.#ask(bytes, "reading", again), ms),
        () => Effect.sync(() => void (budget.waiting -= kept))
      )
    })
  }

  /** It is then held until `release` has been called once more. */
  retain(): this {
    if (this.#holders > 0) this.#holders++
    return this
  }

  release(): void {
    if (this.#holders === 1) {
      this.set(0)
      this.#whole?.release()
    }
    if (this.#holders > 0) this.#holders--
  }
}

/** The budget of the fleet that a server is made for. */
export const Shared = Context.Reference<Budget | undefined>("mcp-negotiate/Budget", { defaultValue: () => undefined })

let shared: Budget | undefined

/** Servers with no limit of their own share one budget, as they share one heap. Its other half is for garbage and for handlers. */
export const make = (limit: number | undefined): Budget =>
  limit === undefined ? (shared ??= new Budget(Math.floor((oldSpaceBytes() ?? 256 * 2 ** 20) / 2))) : new Budget(limit)
