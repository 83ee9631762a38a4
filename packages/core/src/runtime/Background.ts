import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"

/** Starts an effect now, from plain code. It is interrupted when its owner's scope closes. */
export type Fork<R = never> = <A, E>(effect: Effect.Effect<A, E, R>) => Fiber.Fiber<A, E>

/** A `Fork` into the current scope. Its fibers get the owner's services, not those of whichever caller set them off. */
export const make = <R = never>(): Effect.Effect<Fork<R>, never, R | Scope.Scope> =>
  Effect.gen(function* () {
    // A scope closes its newest resources first. With a place of their own in that order, the fibers outlive whatever
    // was set up after their owner, such as a listener that drains them.
    const scope = yield* Scope.fork(yield* Effect.scope)
    const run = Effect.runForkWith(yield* Effect.context<R>())
    return (effect) => Fiber.runIn(run(effect), scope)
  })
