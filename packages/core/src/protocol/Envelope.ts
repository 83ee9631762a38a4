/** The `_meta` fields with which a modern message says what a legacy session would have said once. */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "./JsonRpc.ts"

/** The reserved `_meta` keys. */
export const Meta = {
  version: "io.modelcontextprotocol/protocolVersion",
  clientInfo: "io.modelcontextprotocol/clientInfo",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  logLevel: "io.modelcontextprotocol/logLevel",
  serverInfo: "io.modelcontextprotocol/serverInfo",
  subscriptionId: "io.modelcontextprotocol/subscriptionId"
} as const

/** A client's or server's name and version, and any further fields such as `title`. */
export interface Implementation extends JsonObject {
  /** The program's name. */
  readonly name: string
  /** The program's own version, not the protocol's. */
  readonly version: string
}

/** The log levels, least severe first. */
export const logLevels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"] as const

/** The severity of a log notification. */
export type LogLevel = (typeof logLevels)[number]

export const isLogLevel = (value: unknown): value is LogLevel => logLevels.some((level) => level === value)

/** Whether a client that wants this level, or none, is to get a log of that one. */
export const covers = (wanted: LogLevel | undefined, level: unknown): boolean =>
  wanted !== undefined && isLogLevel(level) && logLevels.indexOf(wanted) <= logLevels.indexOf(level)

const empty: JsonObject = Object.freeze({})

/** The value if it is an object, else an empty one, so that a peer's optional fields can be read without checks. */
export const fieldsOf = (value: unknown): JsonObject => (Predicate.isObject(value) ? value : empty)

/** The `_meta` of some params or of a result. */
export const metaOf = (body: JsonObject | undefined): JsonObject => fieldsOf(body?._meta)

/** The same params or result with more in its `_meta`. */
export const withMeta = (body: JsonObject | undefined, meta: JsonObject): JsonObject => ({
  ...body,
  _meta: body?._meta === undefined ? meta : { ...metaOf(body), ...meta }
})

export const implementationOf = (value: unknown): Implementation | undefined =>
  Predicate.isObject(value) && typeof value.name === "string" && typeof value.version === "string"
    ? { ...value, name: value.name, version: value.version }
    : undefined

/** A peer's value as it goes into a message of ours: on one line, and short. */
export const quote = (value: unknown, length = 200): string => {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "nothing")
  return JSON.stringify(text.length > length ? `${text.slice(0, length)}…` : text)
}
