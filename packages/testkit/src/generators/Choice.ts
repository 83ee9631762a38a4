/** How generators are put together. Each shrinks towards its first choice, so the plainest choice is listed first. */
import * as Arbitrary from "effect/Arbitrary"
import * as Schema from "effect/Schema"

export type Of<A> = Arbitrary.Arbitrary<A>

export const pick = <const A>(...choices: ReadonlyArray<A>): Of<A> => {
  const indices = [...choices.keys()]
  const index = Arbitrary.schema(Schema.Literals(indices), { shrink: (at) => indices.slice(0, at) })
  return Arbitrary.map(index, (at) => choices[at] as A)
}

export const oneOf = <A>(...choices: ReadonlyArray<Of<A>>): Of<A> =>
  Arbitrary.flatMap(pick(...choices), (choice) => choice)

/** An object whose fields are each fixed or generated. Fields that come out undefined are left out. */
export const shape = <A>(fields: A extends unknown ? { readonly [K in keyof A]: A[K] | Of<A[K]> } : never): Of<A> => {
  const entries = Object.entries(fields).map(
    ([key, field]) => [key, Arbitrary.isArbitrary(field) ? field : Arbitrary.Constant(field)] as const
  )
  return Arbitrary.map(
    Arbitrary.all(Object.fromEntries(entries)),
    (value) => Object.fromEntries(Object.entries(value).filter(([, field]) => field !== undefined)) as A
  )
}

export const upTo = <A>(maxLength: number, item: Of<A>): Of<ReadonlyArray<A>> => Arbitrary.array(item, { maxLength })

/** One of several generators, each as often as its weight. */
export const weighted = <A>(...choices: ReadonlyArray<readonly [weight: number, choice: Of<A>]>): Of<A> =>
  oneOf(...choices.flatMap(([weight, choice]) => Array<Of<A>>(weight).fill(choice)))

/** A list with one item from each generator. */
export const each = <A>(...items: ReadonlyArray<Of<A>>): Of<ReadonlyArray<A>> => Arbitrary.all(items)
