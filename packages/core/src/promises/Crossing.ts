/** The two ways across: a user's function as an effect, and an effect as a promise. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"

export type Awaitable<A> = A | PromiseLike<A>

/** Fails with whatever the function throws. Its signal is aborted when the effect is interrupted. */
export const attempt = <A>(run: (signal: AbortSignal) => Awaitable<A>): Effect.Effect<A, unknown> =>
  Effect.tryPromise({ try: async (signal) => run(signal), catch: (error) => error })

/**
 * Rejects with the error. One of ours was made on a fiber, so its stack lacks the code that awaits it, and gains that
 * here. V8 lists such code as `async` frames, which spares every call that succeeds the cost of taking a stack.
 */
const rejection = async (error: unknown): Promise<never> => {
  if (error instanceof Error && Predicate.hasProperty(error, "trace")) {
    // V8 can follow this promise to the caller's only once that has adopted it, which takes a turn of its own.
    await Promise.resolve().then()
    const awaiting = new Error().stack?.match(/\n +at async .*/g) ?? []
    Reflect.set(error, "stack", [error.stack, ...awaiting].join(""))
  }
  throw error
}

/** A fiber's value. It rejects with the fiber's own error, or with `why()` if the fiber is interrupted. */
export const outcome = <A>(fiber: Fiber.Fiber<A, unknown>, why: () => unknown): Promise<A> =>
  new Promise((resolve, reject) => {
    fiber.addObserver((exit) => {
      if (Exit.isSuccess(exit)) resolve(exit.value)
      else if (Cause.hasInterruptsOnly(exit.cause)) reject(why())
      else resolve(rejection(Cause.squash(exit.cause)))
    })
  })

/** Effect logs to stdout by default, which on stdio belongs to the protocol. */
export const loggingToStderr = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.provideService(effect, Logger.LogToStderr, true)
