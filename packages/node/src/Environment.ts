/** Environment variables. Windows ignores the case of their names, but a copy of `process.env` does not. */

export type Variables = Readonly<Record<string, string | undefined>>

const fold = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name)

export const lookUp = (name: string, env: Variables): string | undefined =>
  Object.entries(env).findLast(([other]) => fold(other) === fold(name))?.[1]

/** Each layer overrides those before it, and `undefined` in one unsets a variable. No name is there twice. */
export const merge = (...layers: ReadonlyArray<Variables | undefined>): Variables => {
  const entries = layers.flatMap((layer = {}) => Object.entries(layer))
  return Object.fromEntries(new Map(entries.map((entry) => [fold(entry[0]), entry])).values())
}
