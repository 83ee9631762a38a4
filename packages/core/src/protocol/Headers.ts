/** The HTTP headers that mirror a message's body, and the Base64 form for values that a header cannot hold. */
import type { JsonObject } from "./JsonRpc.ts"
import { isVersion } from "./Revision.ts"
import * as Tasks from "./Tasks.ts"
import { fromBase64, toBase64 } from "./Utf8.ts"

/** HTTP headers by lower-case name. Repeated ones are joined with ", ". */
export type Headers = Readonly<Record<string, string | undefined>>

/** The names of MCP's own headers. */
export const Header = {
  version: "mcp-protocol-version",
  method: "mcp-method",
  name: "mcp-name",
  session: "mcp-session-id",
  lastEventId: "last-event-id"
} as const

const [prefix, suffix] = ["=?base64?", "?="]
const isWrapped = (value: string): boolean =>
  value.startsWith(prefix) && value.endsWith(suffix) && value.length >= prefix.length + suffix.length
const isPrintable = (value: string): boolean => /^[\x20-\x7e]*$/.test(value)

/** A value as it travels in `Mcp-Name` or `Mcp-Param-*`. */
export const encodeValue = (value: string): string =>
  isPrintable(value) && value.trim() === value && !(value.startsWith(prefix) && value.endsWith(suffix))
    ? value
    : prefix + toBase64(value) + suffix

/** The value that such a header stands for, or undefined if it holds illegal characters or broken Base64. */
export const decodeValue = (header: string): string | undefined => {
  if (!isWrapped(header)) return /^[\t\x20-\x7e]*$/.test(header) ? header : undefined
  return fromBase64(header.slice(prefix.length, -suffix.length))
}

const nameFields: ReadonlyMap<string, string> = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ...Tasks.methods.map((method) => [method, "taskId"] as const)
])

/** What `Mcp-Name` must say for a request, if its method has that header. */
export const nameOf = (method: string, params: JsonObject | undefined): string | undefined => {
  const field = nameFields.get(method)
  const name = field === undefined ? undefined : params?.[field]
  return typeof name === "string" ? name : undefined
}

/** The headers that a modern message needs. They come from the same values as its body, so the two cannot differ. */
export const mirror = (version: string, method: string, params: JsonObject | undefined): Record<string, string> => {
  const headers: Record<string, string> = { [Header.version]: version, [Header.method]: encodeValue(method) }
  const name = nameOf(method, params)
  if (name !== undefined) headers[Header.name] = encodeValue(name)
  return headers
}

/** The version header with equal copies counted as one. Unequal copies stay joined, which makes them malformed. */
export const versionOf = (headers: Headers): string | undefined => {
  const header = headers[Header.version]
  if (header === undefined || !header.includes(",")) return header
  const [first, ...others] = header.split(",").map((copy) => copy.trim())
  return isVersion(first) && others.every((copy) => copy === first) ? first : header
}

/** Where a redirect points, without the user, the query and the fragment, any of which may hold a credential. */
export const redirectOf = ({ status, headers }: { status: number; headers: Headers }): string | undefined =>
  status >= 300 && status < 400
    ? headers.location?.replace(/[?#].*/s, "").replace(/^([^/]*\/\/)[^/]*@/, "$1") || undefined
    : undefined
