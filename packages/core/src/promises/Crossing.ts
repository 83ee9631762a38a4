/** The two ways across: a user's function as an effect, and an effect as a promise. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"

export type Awaitable<A> = A | PromiseLike<A>

/** Fails with whatever the function throws. Its signal is aborted when the effect is interrupted. */
export const attempt = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, unknown> =>
  Effect.tryPromise({ try: async (signal) => run(signal), catch: (error) => error })

/** A fiber's value. It rejects with the fiber's own error, or with `why()` if the fiber is interrupted. */
export const outcome = <A>(fiber: Fiber.Fiber<A, unknown>, why: () => unknown): Promise<A> =>
  new Promise((resolve, reject) => {
    fiber.addObserver((exit) => {
      if (Exit.isSuccess(exit)) resolve(exit.value)
      else reject(Cause.hasInterruptsOnly(exit.cause) ? why() : Cause.squash(exit.cause))
    })
  })

/** Effect logs to stdout by default, which on stdio belongs to the protocol. */
export const loggingToStderr = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.provideService(effect, Logger.LogToStderr, true)
