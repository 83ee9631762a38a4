/** Reads the fields of one entry, with their placeholders filled in. Each reader throws `UsageError`. */
import { resolve } from "node:path"
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "mcp-negotiate"
import type { Variables } from "../../Environment.ts"
import { atHome, UsageError } from "../Arguments.ts"
import * as Backslashes from "./Backslashes.ts"
import type { Context, Fill } from "./Placeholders.ts"

export interface Fields {
  readonly text: (key: string) => string
  readonly path: (key: string) => string
  readonly list: (key: string) => ReadonlyArray<string>
  readonly table: (key: string) => Readonly<Record<string, string>>
}

export type Place = Pick<Context, "file" | "project">

export const make = (entry: JsonObject, fill: Fill, place: Place, env: Variables = process.env): Fields => {
  const string = (value: unknown, where: string): string => {
    if (typeof value === "number" || typeof value === "boolean") return String(value)
    if (typeof value !== "string") throw new UsageError(`${where} must be a string.`)
    if (Backslashes.wereLost(value)) {
      throw new UsageError(`${where} has a single backslash, which is read as an escape. ${Backslashes.advice}`)
    }
    return fill(value, { ...place, where, env })
  }
  const text = (key: string): string => string(entry[key], `"${key}"`).trim()
  return {
    text,
    path: (key) => resolve(place.project, atHome(text(key))),
    list: (key) => {
      const list = entry[key] ?? []
      if (!Array.isArray(list)) throw new UsageError(`"${key}" must be a list, with one string for each argument.`)
      return list.map((value, index) => string(value, `"${key}[${index}]"`))
    },
    table: (key) => {
      const table = entry[key] ?? {}
      if (!Predicate.isObject(table)) throw new UsageError(`"${key}" must be an object of names and values.`)
      const given = Object.entries(table).filter(([, value]) => value !== null)
      // A name that is more than a word may be a whole pasted header.
      const where = (name: string): string => (/^[\w-]+$/.test(name) ? `"${key}.${name}"` : `A value in "${key}"`)
      return Object.fromEntries(given.map(([name, value]) => [name, string(value, where(name))]))
    }
  }
}
