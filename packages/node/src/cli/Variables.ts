/** Placeholders for environment variables, as hosts write them: `${NAME}`, `${env:NAME}` and `${NAME:-default}`. */
import { lookUp, type Variables } from "../Environment.ts"
import { UsageError } from "./Arguments.ts"

export const placeholder = /\$\{([^{}]*)\}/g

/** A variable that must be set. Throws `UsageError`. */
export const required = (name: string, where: string, env: Variables): string => {
  const value = lookUp(name, env)
  if (value === undefined) throw new UsageError(`${where} uses the environment variable ${name}, which is not set.`)
  return value
}

/** The value for what stands between the braces, or undefined if that names no variable. Throws `UsageError`. */
export const valueOf = (inside: string, where: string, env: Variables): string | undefined => {
  const [, name, fallback] = /^(?:env:)?([a-z_]\w*(?:\(x86\))?)(?::-(.*))?$/is.exec(inside) ?? []
  if (name === undefined) return undefined
  return fallback === undefined ? required(name, where, env) : lookUp(name, env) || fallback
}
