/** The little of MCP that peers and laws need, restated from the specification so that they share no fault with core. */
import * as Predicate from "effect/Predicate"
import { type JsonObject, Revision } from "mcp-negotiate"

export const firstModern = "2026-07-28"
/** The first revision with a version header. */
export const firstWithHeader = "2025-06-18"
const published = [firstModern, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]

/** A version that is not published yet. It follows core's table, as a real client can be given no other kind. */
export const unpublished = (yearsAhead: number): string =>
  `${Number.parseInt(Revision.newest.version) + yearsAhead}-01-15`

/** A version and the published ones before it, newest first. */
export const upTo = (newest: string): ReadonlyArray<string> => [newest, ...published.filter((older) => older < newest)]

export const versionKey = "io.modelcontextprotocol/protocolVersion"
export const capabilitiesKey = "io.modelcontextprotocol/clientCapabilities"
export const versionHeader = "mcp-protocol-version"
export const sessionHeader = "mcp-session-id"

/** A message as it was read, with nothing promised about it. */
export interface Message {
  readonly id?: string | number | null
  readonly method?: string
  readonly params?: JsonObject & { readonly _meta?: JsonObject; readonly arguments?: JsonObject }
  readonly result?: JsonObject
  readonly error?: { readonly code: number; readonly message?: string; readonly data?: JsonObject | null }
}

export const isDate = (value: unknown): value is string => typeof value === "string" && /^\d{4}-\d\d-\d\d$/.test(value)
export const isModern = (value: unknown): boolean => isDate(value) && value >= firstModern

/** The versions of one era, newest first. */
export const ofEra = (versions: ReadonlyArray<string>, era: "legacy" | "modern"): ReadonlyArray<string> =>
  versions
    .filter((version) => isModern(version) === (era === "modern"))
    .toSorted()
    .toReversed()

/** Whether a server has no revision from before the version header, and so may refuse a request without one. */
export const mayRequireHeader = (versions: ReadonlyArray<string>): boolean =>
  versions.every((version) => version >= firstWithHeader)

export const mutual = (ours: ReadonlyArray<string>, theirs: ReadonlyArray<unknown>): ReadonlyArray<string> =>
  ours.filter((version) => theirs.includes(version))

/** The message in some text, or the first of a batch, without the members that must be objects and are not. */
export const read = (text: unknown): Message | undefined => {
  if (typeof text !== "string" || !/^\s*[{[]/.test(text)) return undefined
  try {
    const value: unknown = JSON.parse(text)
    const first: unknown = Array.isArray(value) ? value[0] : value
    if (!Predicate.isObject(first) || !("jsonrpc" in first)) return undefined
    for (const member of ["params", "result", "error"])
      if (member in first && !Predicate.isObject(first[member])) delete first[member]
    return first as Message
  } catch {
    return undefined
  }
}

/** The messages in an HTTP body: one JSON value, or the finished events of a stream. */
export const readBody = (body: string): ReadonlyArray<Message> => {
  const whole = read(body)
  if (whole !== undefined) return [whole]
  const events = body.replaceAll("\r\n", "\n").split("\n\n").slice(0, -1)
  return events.flatMap((event) => read([...event.matchAll(/^data:(.*)$/gm)].map((line) => line[1]).join("\n")) ?? [])
}

/** The version that a request names in its `_meta`. */
export const claimOf = (message: Message): unknown => message.params?._meta?.[versionKey]

export const isModernError = (message: Message | undefined): boolean =>
  [-32020, -32021, -32022].includes(message?.error?.code ?? 0)

/** Whether a status tells of the moment, and nothing of the server's era. */
export const isTransient = (status: number | undefined): boolean => [408, 429, 502, 503, 504].includes(status ?? 0)

/** The versions that a discover result or a refusal lists. */
export const listOf = (message: Message | undefined): ReadonlyArray<string> | undefined => {
  const list = message?.result?.supportedVersions ?? message?.error?.data?.supported
  return Array.isArray(list) ? list.filter(isDate) : undefined
}
