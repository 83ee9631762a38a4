/** Placeholders for environment variables, as hosts write them: `${NAME}`, `${env:NAME}` and `${NAME:-default}`. */
import { UsageError } from "./Arguments.ts"

export type Variables = Readonly<Record<string, string | undefined>>

export const placeholder = /\$\{([^{}]*)\}/g

const lookUp = (name: string, env: Variables): string | undefined => (Object.hasOwn(env, name) ? env[name] : undefined)

/** A variable that must be set. Throws `UsageError`. */
export const required = (name: string, where: string, env: Variables): string => {
  const value = lookUp(name, env)
  if (value === undefined) throw new UsageError(`${where} uses the environment variable ${name}, which is not set.`)
  return value
}

/** The value for what stands between the braces, or undefined if that names no variable. Throws `UsageError`. */
export const valueOf = (inside: string, where: string, env: Variables): string | undefined => {
  const [, name, fallback] = /^(?:env:)?([a-z_]\w*)(?::-(.*))?$/is.exec(inside) ?? []
  if (name === undefined) return undefined
  return fallback === undefined ? required(name, where, env) : lookUp(name, env) || fallback
}
