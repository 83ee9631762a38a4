/** The bridge's own listing of a server's tools. Calls share it, and a server that is slow to list holds none up for long. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"
import * as ToolIndex from "../runtime/ToolIndex.ts"

export interface Listing {
  /** The tools as they are now, or undefined if the server has not listed them in time. */
  readonly fresh: Effect.Effect<ToolIndex.ToolIndex | undefined>
  /** Whether a tool runs only as a task, as far as is known in that time. */
  readonly needsTask: (name: unknown) => Effect.Effect<boolean>
  /** Waits for a listing that is under way, or else for a new one. */
  readonly renew: Effect.Effect<void>
  /** Takes in a page that a client was sent, so that the two never disagree about a tool. */
  readonly note: (page: JsonObject) => void
  readonly clear: () => void
}

interface Attempt {
  readonly began: number
  readonly over: Latch.Latch
  expires: number
  index?: ToolIndex.ToolIndex
  fiber?: Fiber.Fiber<unknown>
}

/** How long after a listing began that calls still wait for it. */
export const patienceMs = 2000

/** How soon a listing that failed is tried again. */
const retryMs = 5000

export const make = (
  list: (params: JsonObject) => Effect.Effect<JsonObject, unknown>,
  fork: Fork,
  clock: Clock.Clock
): Listing => {
  let known: ToolIndex.ToolIndex = new Map()
  let latest: Attempt | undefined

  const begin = (): Attempt => {
    latest?.fiber?.interruptUnsafe()
    const began = clock.currentTimeMillisUnsafe()
    const attempt: Attempt = (latest = { began, over: Latch.makeUnsafe(), expires: began + ToolIndex.freshMs })
    const index: ToolIndex.ToolIndex = new Map()
    const listed = Effect.match(Effect.timeout(ToolIndex.load(index, list), ToolIndex.freshMs), {
      onSuccess: () => (known = attempt.index = index),
      onFailure: () => (attempt.expires = Math.min(attempt.expires, clock.currentTimeMillisUnsafe() + retryMs))
    })
    attempt.fiber = fork(Effect.ensuring(listed, attempt.over.open))
    return attempt
  }

  const fresh = Effect.suspend(() => {
    const now = clock.currentTimeMillisUnsafe()
    const attempt = latest !== undefined && now < latest.expires ? latest : begin()
    const left = attempt.began + patienceMs - now
    if (attempt.index !== undefined || left <= 0) return Effect.succeed(attempt.index)
    return Effect.map(Effect.timeoutOption(attempt.over.await, left), () => attempt.index)
  })

  return {
    fresh,
    needsTask: (name) => Effect.map(fresh, () => known.get(name)?.needsTask === true),
    renew: Effect.suspend(() => (latest !== undefined && !latest.over.isOpen() ? latest : begin()).over.await),
    note: (page) => ToolIndex.learn(known, page),
    clear: () => {
      if (latest !== undefined) latest.expires = 0
    }
  }
}
