import * as Effect from "effect/Effect"

const inside = { blockedOn: {} }

/**
 * `Effect.callback` for a wait that another fiber ends, at less cost than a `Deferred`. A plain callback counts as a wait
 * for something outside the program, for which virtual time stands still.
 */
export const forFiber = <A = void, E = never>(
  register: (resume: (effect: Effect.Effect<A, E>) => void) => Effect.Effect<void> | void
): Effect.Effect<A, E> => Effect.callback<A, E>(register, inside)
