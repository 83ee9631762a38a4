import * as Effect from "effect/Effect"

const inside = { blockedOn: {} }

type Register<A, E> = (resume: (effect: Effect.Effect<A, E>) => void) => Effect.Effect<void> | void

/** Effect 4.1 takes no options, and ignores them. */
const callback: <A, E>(register: Register<A, E>, options: typeof inside) => Effect.Effect<A, E> = Effect.callback

/**
 * `Effect.callback` for a wait that another fiber ends, at less cost than a `Deferred`. A plain callback counts as a wait
 * for something outside the program, for which virtual time stands still.
 *
 * A fiber can be set aside just before `register` runs, so look there whether the wait is over already.
 */
export const forFiber = <A = void, E = never>(register: Register<A, E>): Effect.Effect<A, E> =>
  callback(register, inside)
