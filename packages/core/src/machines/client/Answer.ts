/** What came back for a request, as raw evidence, and the questions that the client's rules ask of it. */
import { fieldsOf, quote } from "../../protocol/Envelope.ts"
import type { Fault } from "../../protocol/Fault.ts"
import { Code, type ErrorObject, type JsonObject } from "../../protocol/JsonRpc.ts"
import type { Limits } from "../../protocol/Limits.ts"
import { isVersion } from "../../protocol/Revision.ts"

/** The head of an HTTP reply. */
export interface HttpEvidence {
  /** The status code. */
  readonly status: number
  /** The type of a body that held no JSON-RPC response. Absent when there was one, or no body. */
  readonly foreignContent?: string | undefined
  /** The wait that `Retry-After` asks for. */
  readonly retryAfterMs?: number | undefined
  /** The `WWW-Authenticate` header. */
  readonly challenge?: string | undefined
  /** The origin and path that a redirect points to. */
  readonly location?: string | undefined
  /** A proxy that may have given a refusal in the server's place. */
  readonly via?: string | undefined
  /** Whether the request carried credentials, where that differs from one to the next. */
  readonly credentials?: boolean | undefined
  /** Why there are no credentials in place of refused ones, and what to do, in whole sentences. */
  readonly advice?: string | undefined
}

/** What came back. On HTTP, `http` comes with the result or error, if there was one. */
export interface Answer {
  /** The result, if the request succeeded. */
  readonly result?: JsonObject | undefined
  /** The JSON-RPC error, if there was one. */
  readonly error?: ErrorObject | undefined
  /**
   * True when the error's id is null, missing or invented, so that no handler wrote it. False when that cannot be told,
   * as when a refusal's body broke off, or a stream's error could be any of several requests'. Otherwise an error is
   * taken to have the id, and a status alone to lack it.
   */
  readonly bare?: boolean | undefined
  /** The head of the reply, on HTTP. */
  readonly http?: HttpEvidence | undefined
  /** Why the transport could not carry the request or its reply. */
  readonly fault?: Fault | undefined
  /** For a call on a stream under an assumed version: nothing has come for the probe timeout. */
  readonly silence?: boolean | undefined
  /** The reply could not be taken: it passed a limit, or its envelope is broken. */
  readonly unreadable?:
    | { readonly message: string; readonly limit?: Exclude<keyof Limits, "memoryBytes"> | undefined }
    | undefined
}

export const hasStatus = ({ http }: Answer, ...statuses: ReadonlyArray<number>): boolean =>
  http !== undefined && statuses.includes(http.status)

/** Whether the HTTP status is in a class: 4 for 4xx. */
export const hasStatusClass = ({ http }: Answer, digit: number): boolean =>
  http !== undefined && Math.floor(http.status / 100) === digit

export const hasCode = ({ error }: Answer, ...codes: ReadonlyArray<number>): boolean =>
  error !== undefined && codes.includes(error.code)

export const isDenied = (answer: Answer): boolean => hasStatus(answer, 401, 403)

export const isDiscovery = ({ result }: Answer): boolean => result !== undefined && "supportedVersions" in result

/** A discover result or -32022: the two answers that say which versions a server speaks. */
export const namesVersions = (answer: Answer): boolean =>
  isDiscovery(answer) || hasCode(answer, Code.UnsupportedVersion)

export const isModernRefusal = (answer: Answer): boolean => hasCode(answer, Code.HeaderMismatch, Code.MissingCapability)

/** A success or a redirect that holds something other than MCP, such as a sign-in page. */
export const isForeign = (answer: Answer): boolean =>
  hasStatusClass(answer, 3) || (hasStatusClass(answer, 2) && answer.http?.foreignContent !== undefined)

/** The versions that an answer lists, in its own order. Entries that are not dates are ignored. */
export const listedIn = ({ result, error }: Answer): ReadonlyArray<string> => {
  const list = result === undefined ? fieldsOf(error?.data).supported : result.supportedVersions
  return Array.isArray(list) ? list.filter(isVersion) : []
}

/** Those of `ours` that an answer lists, in our order of preference. */
export const mutual = (ours: ReadonlyArray<string>, answer: Answer): ReadonlyArray<string> => {
  const theirs = listedIn(answer)
  return ours.filter((version) => theirs.includes(version))
}

/** A list of versions for a message, cut short if a peer made it long. */
export const listing = (versions: ReadonlyArray<string>): string =>
  versions.slice(0, 20).join(", ") + (versions.length > 20 ? ", …" : "")

const contentOf = (answer: Answer): string | undefined => {
  const { result, error, http } = answer
  // A refusal of credentials often repeats them.
  if (isDenied(answer)) return undefined
  const listed = listedIn(answer)
  const list = listed.length > 0 ? ` listing ${listing(listed)}` : ""
  if (error !== undefined) return `error ${error.code} ${quote(error.message)}${list}`
  if (isDiscovery(answer)) return `a discover result${list || " listing no version"}`
  if (result?.protocolVersion !== undefined) return `a result with version ${quote(result.protocolVersion, 40)}`
  if (result !== undefined) return "a result"
  if (http?.location !== undefined) return undefined
  return http?.foreignContent === undefined ? "no message" : `content of type ${quote(http.foreignContent, 80)}`
}

/** A status in words, with the target if it is a redirect. */
export const statusOf = ({ status, location, via }: HttpEvidence): string =>
  `HTTP ${status}${via === undefined ? "" : ` (perhaps from ${via})`}${location === undefined ? "" : `, a redirect to ${quote(location, 500)}`}`

/** An answer in words, for traces and errors. */
export const describe = (answer: Answer): string => {
  if (answer.silence === true) return "no answer yet"
  if (answer.fault !== undefined) return answer.fault.message
  if (answer.unreadable !== undefined) return answer.unreadable.message
  return [answer.http && statusOf(answer.http), contentOf(answer)].filter(Boolean).join(", ")
}
