/** Puts one host's way of writing an entry into the usual one. Each throws `UsageError`. */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "mcp-negotiate"
import { lookUp } from "../../Environment.ts"
import { UsageError } from "../Arguments.ts"

export type Shape = (entry: JsonObject) => JsonObject

export const gemini: Shape = (entry) => (entry.httpUrl ? { ...entry, url: undefined } : entry)

export const zed: Shape = (entry) => {
  if (Predicate.isObject(entry.command)) return { ...entry, ...entry.command, command: entry.command.path }
  if (entry.command || entry.url || !(entry.settings || entry.source === "extension")) return entry
  throw new UsageError(`It comes from a Zed extension, which only Zed can start. Give it a "command" or a "url".`)
}

export const opencode: Shape = (entry) => {
  if (!Array.isArray(entry.command)) return entry
  const [command, ...args] = entry.command as ReadonlyArray<unknown>
  if (!args.some(Predicate.isObjectOrArray)) return { ...entry, command, args }
  throw new UsageError(`"command" must be a list of strings.`)
}

const variable = (name: unknown): string | undefined =>
  typeof name === "string" ? lookUp(name, process.env)?.trim() || undefined : undefined

/** `env_vars` needs nothing here, because a server inherits every variable. */
export const codex: Shape = (entry) => {
  const {
    bearer_token,
    bearer_token_env_var: tokenName,
    http_headers: fixed = {},
    env_http_headers: named = {}
  } = entry
  const token = variable(tokenName)
  if (bearer_token !== undefined) throw new UsageError(`Use "bearer_token_env_var" in place of "bearer_token".`)
  // The name is not repeated, since people put the token itself there.
  if (tokenName !== undefined && token === undefined) {
    throw new UsageError(`"bearer_token_env_var" must be the name of an environment variable that is set.`)
  }
  if (!Predicate.isObject(fixed) || !Predicate.isObject(named)) {
    throw new UsageError(`"http_headers" and "env_http_headers" must be tables of names and values.`)
  }
  const set = Object.entries(named).flatMap(([header, name]) => {
    const value = variable(name)
    return value === undefined ? [] : [[header, value] as const]
  })
  const bearer = token === undefined ? {} : { authorization: `Bearer ${token}` }
  return { ...entry, http_headers: { ...fixed, ...Object.fromEntries(set), ...bearer } }
}
