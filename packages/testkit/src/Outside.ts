/** Tells whether a program waits for something outside Effect, such as WebCrypto, which no virtual timer may overtake. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"

interface Supervisor {
  readonly onStart: () => void
  readonly onEnd: () => void
  readonly onBlock: (fiber: unknown, blockedOn: unknown) => void
  readonly onUnblock: (fiber: unknown) => void
}

/** Sees every promise that a fiber awaits. It is named by its key, because effect 4.1 has no such module to import. */
const Supervisor = Context.Service<Supervisor>("effect/Supervisor")

/** Sees the library's own promises on every version of Effect. */
const RealWorkWatcher = Context.Service<(work: Promise<unknown>) => void>("mcp-negotiate/RealWorkWatcher")

export interface Outside {
  /** The program must run with these. */
  readonly services: Context.Context<never>
  readonly isAwaited: () => boolean
  /** Waits until one such wait ends, and gives them all up after 5 seconds. */
  readonly next: Effect.Effect<void>
}

export const make = (): Outside => {
  const waits = new Set<unknown>()
  const returned = Latch.makeUnsafe()
  const end = (wait: unknown): void => {
    if (waits.delete(wait)) returned.openUnsafe()
  }
  return {
    services: Context.make(Supervisor, {
      onStart: () => {},
      onEnd: () => {},
      // Effect names what a fiber waits for, unless that is outside Effect.
      onBlock: (fiber, blockedOn) => {
        if (blockedOn === undefined) waits.add(fiber)
      },
      onUnblock: end
    }).pipe(
      Context.add(RealWorkWatcher, (work) => {
        waits.add(work)
        void Promise.allSettled([work]).then(() => end(work))
      })
    ),
    isAwaited: () => waits.size > 0,
    next: Effect.gen(function* () {
      returned.closeUnsafe()
      if (Option.isNone(yield* Effect.timeoutOption(returned.await, "5 seconds"))) waits.clear()
    })
  }
}
