import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { Roster } from "./Roster.ts"

/** Starts an effect now, from plain code. It is interrupted when its owner's scope closes. */
export type Fork<R = never> = <A, E>(effect: Effect.Effect<A, E, R>) => Fiber.Fiber<A, E>

/** A `Fork` into the current scope. Its fibers get the owner's services, not those of whichever caller set them off. */
export const make = <R = never>(): Effect.Effect<Fork<R>, never, R | Scope.Scope> =>
  Effect.gen(function* () {
    const running = new Roster<Fiber.Fiber<unknown, unknown>, undefined>()
    let closed = false
    // A scope closes its newest resources first. With one place in that order, the fibers outlive whatever was set up
    // after their owner, such as a listener that drains them.
    yield* Effect.addFinalizer(() =>
      Effect.withFiber((closer) => {
        closed = true
        const others = [...running.entries.keys()].filter((fiber) => fiber !== closer)
        return Effect.forEach(others.toReversed(), Fiber.interrupt, { discard: true })
      })
    )
    const run = Effect.runForkWith(yield* Effect.context<R>())
    return (effect) => {
      const fiber = run(effect)
      if (fiber.pollUnsafe() !== undefined) return fiber
      running.set(fiber, undefined)
      fiber.addObserver(() => running.delete(fiber))
      if (closed) fiber.interruptUnsafe(fiber.id)
      return fiber
    }
  })
