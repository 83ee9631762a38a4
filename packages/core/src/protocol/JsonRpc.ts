/** JSON-RPC 2.0 as MCP restricts it. Only the envelope is checked; payloads keep their unknown fields. */
import * as Predicate from "effect/Predicate"
import * as Edges from "./Edges.ts"
import { defaultLimits, exceeds, type Limits, overLimit } from "./Limits.ts"
import * as Scan from "./Scan.ts"
import * as Verbatim from "./Verbatim.ts"

/** A JSON object whose fields are not yet known. */
export type JsonObject = Readonly<Record<string, unknown>>

/** What ties a response to its request. */
export type Id = string | number

/** A message that expects a response. */
export interface Request {
  /** The version of JSON-RPC. */
  readonly jsonrpc: "2.0"
  /** Comes back in the response. */
  readonly id: Id
  /** What it asks for, such as `tools/call`. */
  readonly method: string
  /** Its payload, unchecked. */
  readonly params?: JsonObject | undefined
}

/** A message that expects nothing. */
export interface Notification {
  /** The version of JSON-RPC. */
  readonly jsonrpc: "2.0"
  /** What it tells, such as `notifications/progress`. */
  readonly method: string
  /** Its payload, unchecked. */
  readonly params?: JsonObject | undefined
}

/** The `error` member of a response. */
export interface ErrorObject {
  /** One of `Code`, or the application's own. */
  readonly code: number
  /** What went wrong, for a person. */
  readonly message: string
  /** Details, for a program. */
  readonly data?: unknown
}

/** A result or an error. An error has no id when its request could not be read. */
export type Response =
  | { readonly jsonrpc: "2.0"; readonly id: Id; readonly result: JsonObject; readonly error?: undefined }
  | { readonly jsonrpc: "2.0"; readonly id?: Id | null; readonly error: ErrorObject; readonly result?: undefined }

/** Anything that one side sends the other. */
export type Message = Request | Notification | Response

/** The error codes that JSON-RPC and MCP define. */
export const Code = {
  ParseError: -32700,
  InvalidRequest: -32600,
  MethodNotFound: -32601,
  InvalidParams: -32602,
  InternalError: -32603,
  ResourceNotFound: -32002,
  HeaderMismatch: -32020,
  MissingCapability: -32021,
  UnsupportedVersion: -32022
} as const

/** Why a message was dropped, with the HTTP status that goes with it. */
export interface Reason {
  /** The status. */
  readonly status: number
  /** The error. */
  readonly error: ErrorObject
}

/** A message that was dropped while being read: because it passed `messageBytes`, unless it has another `reason`. */
export interface Oversized {
  readonly _tag: "Oversized"
  /** Its first characters, which often hold its id. */
  readonly head: string
  /** Its last characters, which hold its id if the first do not. */
  readonly tail?: string | undefined
  /** Set if there was no memory for it, or it was not UTF-8. */
  readonly reason?: Reason | undefined
}

/** One message's text, as a transport hands it over. */
export type Frame = string | Oversized

/** Text that is no message, with the error that answers it. */
export interface Invalid {
  readonly _tag: "Invalid"
  /** Its id, if one could be read. */
  readonly id: Id | null
  /** What is wrong with it. */
  readonly error: ErrorObject
  /** Set when it was refused for its size. */
  readonly limit?: "messageBytes" | "nesting"
  /** True if it was plainly meant as a response, so that it is not answered and its request can fail. False if plainly not. */
  readonly response?: boolean
  /** The HTTP status of the `reason` for which it was dropped, if it had one. */
  readonly status?: number
}

/** One message, told by its kind. */
export type Single =
  | { readonly _tag: "Request"; readonly message: Request }
  | { readonly _tag: "Notification"; readonly message: Notification }
  | { readonly _tag: "Response"; readonly message: Response }
  | Invalid

/** What a frame holds. */
export type Parsed = Single | { readonly _tag: "Batch"; readonly items: ReadonlyArray<Single> }

const isId = (value: unknown): value is Id =>
  typeof value === "string" || Number.isSafeInteger(value) || value instanceof Verbatim.Numeral

/** What to compare ids by. Read verbatim, one that a plain number cannot stand for is an object. */
export const keyOf = (id: unknown): unknown => {
  if (!(id instanceof Verbatim.Numeral)) return id
  return Number.isSafeInteger(id.toJSON()) ? id.toJSON() : `\0${id.toString()}`
}

// These read what `JSON.parse` made, in which a member is undefined only if it is absent.
const isCall = (value: JsonObject): value is JsonObject & Notification =>
  value.jsonrpc === "2.0" &&
  typeof value.method === "string" &&
  (value.params === undefined || Predicate.isObject(value.params))

const isRequest = (value: JsonObject): value is JsonObject & Request => isId(value.id) && isCall(value)

const isResult = (value: JsonObject): value is JsonObject & Extract<Response, { result: JsonObject }> =>
  value.jsonrpc === "2.0" && isId(value.id) && Predicate.isObject(value.result)

const isError = (value: JsonObject): value is JsonObject & Extract<Response, { error: ErrorObject }> =>
  value.jsonrpc === "2.0" &&
  (value.id === undefined || value.id === null || isId(value.id)) &&
  Predicate.isObject(value.error) &&
  Number.isSafeInteger(value.error.code) &&
  typeof value.error.message === "string"

const invalid = (id: Id | null, code: number, message: string): Invalid => ({
  _tag: "Invalid",
  id,
  error: { code, message }
})

const faultOf = (value: JsonObject): string => {
  if (value.jsonrpc !== "2.0") return `"jsonrpc" must be "2.0"`
  if ("method" in value && typeof value.method !== "string") return `"method" must be a string`
  if ("id" in value && !isId(value.id)) return `"id" must be a string or an integer`
  if ("method" in value) return `"params" must be an object`
  return `it needs a "method", or an "id" with either a "result" object or an "error" with a code and a message`
}

const classify = (value: unknown): Single => {
  if (!Predicate.isObject(value)) return invalid(null, Code.InvalidRequest, "Invalid message: expected a JSON object.")
  const fields: JsonObject = value
  if ("method" in fields) {
    // Some serialisers write an absent member as null.
    if (fields.params === null) return classify({ ...fields, params: undefined })
    if (isRequest(value)) return { _tag: "Request", message: value }
    if (!("id" in fields) && isCall(value)) return { _tag: "Notification", message: value }
  } else if (isResult(value)) {
    if (fields.error === undefined) return { _tag: "Response", message: value }
    if (fields.error === null) return { _tag: "Response", message: result(value.id, value.result) }
  } else if (isError(value)) {
    if (fields.result === undefined) return { _tag: "Response", message: value }
    if (fields.result === null) return { _tag: "Response", message: error(value.id ?? null, value.error) }
  }
  const broken = invalid(
    isId(fields.id) ? fields.id : null,
    Code.InvalidRequest,
    `Invalid message: ${faultOf(fields)}.`
  )
  const response = "jsonrpc" in fields && !("method" in fields) && ("result" in fields || "error" in fields)
  return response ? { ...broken, response } : broken
}

/** Counts brackets before parsing, because a parsed megabyte of them takes a hundred times its size. */
const nestsDeeperThan = (text: string, limit: number): boolean => {
  let at = 0
  while (text.length - at > limit) at = Scan.endOfHolder(text, at, limit)
  return at === Infinity
}

/** An integer under a key, in a form that keeps its digits when it is compared or sent back. */
const withExact = (holder: JsonObject, key: string): JsonObject => {
  const value = holder[key]
  if (typeof value !== "number" || Math.trunc(value) !== value) return holder
  const exact = Verbatim.member(holder, key)
  if (exact !== value) return { ...holder, [key]: exact }
  return Number.isSafeInteger(value) ? holder : { ...holder, [key]: new Verbatim.Numeral(String(value)) }
}

/** Keeps the digits of the numbers that are taken out of their message: a request's id, and an error's data. */
const classifyVerbatim = (value: unknown): Single => {
  if (!Predicate.isObject(value)) return classify(value)
  const { method, params, result, error } = value
  if (method === "notifications/cancelled" && Predicate.isObject(params)) {
    return classify({ ...value, params: withExact(params, "requestId") })
  }
  if (method !== undefined) return classify(withExact(value, "id"))
  if (Predicate.isObject(error))
    return classify({ ...value, error: { ...error, data: Verbatim.member(error, "data") } })
  // Some serialisers cannot tell an empty object from an empty list.
  return classify(Array.isArray(result) && result.length === 0 ? { ...value, result: {} } : value)
}

type Bounds = Pick<Limits, "messageBytes" | "nesting" | "inFlight">

const refused = (
  { head, tail, reason }: Omit<Oversized, "_tag">,
  limit: "messageBytes" | "nesting",
  limits: Bounds,
  isVerbatim: boolean
): Invalid => {
  const named = read(`{"method":0,"id":${Edges.idIn(head, tail) ?? null}}`, defaultLimits, isVerbatim) as Invalid
  const broken = {
    ...invalid(named.id, Code.InvalidRequest, overLimit("The message", limit, limits)),
    limit,
    ...(reason && { status: reason.status, error: reason.error })
  }
  const response = Edges.isResponse(head)
  return response === undefined ? broken : { ...broken, response }
}

const read = (frame: Frame, limits: Bounds, isVerbatim: boolean): Parsed => {
  if (typeof frame !== "string") return refused(frame, "messageBytes", limits, isVerbatim)
  const passed = exceeds(frame, limits.messageBytes)
    ? "messageBytes"
    : nestsDeeperThan(frame, limits.nesting) && "nesting"
  if (passed) return refused({ head: frame, tail: frame }, passed, limits, isVerbatim)
  let value: unknown
  try {
    value = JSON.parse(frame.charCodeAt(0) === 0xfeff ? frame.slice(1) : frame)
    if (isVerbatim) Verbatim.remember(value, frame, Array.isArray(value) ? -1 : 0)
  } catch (cause) {
    return invalid(null, Code.ParseError, `Invalid JSON: ${(cause as Error).message}`)
  } finally {
    Scan.forget()
  }
  const single = isVerbatim ? classifyVerbatim : classify
  if (!Array.isArray(value)) return single(value)
  if (value.length === 0) return invalid(null, Code.InvalidRequest, "Invalid message: the batch is empty.")
  if (value.length > limits.inFlight) {
    return invalid(null, Code.InvalidRequest, overLimit("The batch", "inFlight", limits))
  }
  return { _tag: "Batch", items: value.map(single) }
}

/** Reads the text of one message or batch, within the default limits unless others are given. Never throws. */
export const parse = (
  frame: Frame,
  limits: Pick<Limits, "messageBytes" | "nesting" | "inFlight"> = defaultLimits
): Parsed => read(frame, limits, false)

/** How messages are read and written. */
export interface Codec {
  readonly isVerbatim: boolean
  readonly parse: (frame: Frame, limits: Bounds) => Parsed
  readonly stringify: (message: unknown) => string
}

/** For messages that end here. */
export const plain: Codec = { isVerbatim: false, parse, stringify: (message) => JSON.stringify(message) }

/** For messages that are passed on, and must arrive as they were sent. */
export const verbatim: Codec = {
  isVerbatim: true,
  parse: (frame, limits) => read(frame, limits, true),
  stringify: Verbatim.stringify
}

/** Builds a request. */
export const request = (id: Id, method: string, params?: JsonObject): Request => ({
  jsonrpc: "2.0",
  id,
  method,
  params
})

/** Builds a notification. */
export const notification = (method: string, params?: JsonObject): Notification => ({ jsonrpc: "2.0", method, params })

/** Builds a successful response. */
export const result = (id: Id, body: JsonObject): Response => ({ jsonrpc: "2.0", id, result: body })

/** Builds a failed response. */
export const error = (id: Id | null, body: ErrorObject): Response => ({ jsonrpc: "2.0", id, error: body })
