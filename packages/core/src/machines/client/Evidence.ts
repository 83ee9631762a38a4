/** Reads a response, or a whole HTTP reply, into the `Answer` that the client's machines take. */
import * as Predicate from "effect/Predicate"
import { Header, type Headers, redirectOf } from "../../protocol/Headers.ts"
import type * as JsonRpc from "../../protocol/JsonRpc.ts"
import { type Limits, limitsOf } from "../../protocol/Limits.ts"
import * as ReplyBody from "../../protocol/ReplyBody.ts"
import { mapItems, mapValues } from "../../protocol/translate/Edit.ts"
import type { Answer, HttpEvidence } from "./Answer.ts"

/** The number of the request that a response names. Some servers turn every id into a string. */
export const numberOf = ({ id }: Pick<JsonRpc.Response, "id">): number | null | undefined =>
  typeof id === "string" ? Number(id || NaN) : id

const isFor = (response: Pick<JsonRpc.Response, "id">, id: JsonRpc.Id | undefined): boolean =>
  id !== undefined && (response.id === id || numberOf(response) === id)

/** A response as the answer to the request with that id. Give no id if it belongs to no request of yours. */
export const answerOf = (response: JsonRpc.Response, id: JsonRpc.Id | undefined): Answer => {
  const { result, error } = response
  if (error === undefined) return { result }
  return isFor(response, id) ? { error } : { error, bare: true }
}

/** The answer to a request whose response could not be taken. */
export const unreadableOf = ({ error, limit }: JsonRpc.Invalid): Answer => ({
  unreadable: { message: error.message, limit }
})

const retryAfterMs = (value: string | undefined, now: number): number | undefined => {
  if (value === undefined) return undefined
  const ms = /^\s*\d+(\.\d+)?\s*$/.test(value) ? Number(value) * 1000 : Date.parse(value) - now
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined
}

const struck = (session: string, value: unknown): unknown => {
  if (typeof value === "string") return value.replaceAll(session, "[session]")
  if (Array.isArray(value)) return mapItems(value, (item) => struck(session, item))
  return Predicate.isObject(value) ? mapValues(value, (inner) => struck(session, inner)) : value
}

/** Servers quote the session id in their errors. One too short to be a secret would match innocent text, such as a date. */
const without = <Value>(session: string | undefined, value: Value): Value =>
  session === undefined || session.length < 8 ? value : (struck(session, value) as Value)

/** What an HTTP reply is read against. */
export interface Posted {
  /** The id of the request, or undefined if the exchange carried none. */
  readonly id: JsonRpc.Id | undefined
  /** The session id that went with it, which is struck from errors so that it reaches no trace. */
  readonly session?: string | undefined
}

/** An HTTP reply whose body has been read. `now` is in milliseconds since 1970, as `Retry-After` may give a date. */
export const evidenceOf = (
  head: { readonly status: number; readonly headers: Headers; readonly via?: string | undefined },
  body: ReplyBody.Body,
  { id, session }: Posted,
  now: number
): Answer => {
  const http: HttpEvidence = {
    status: head.status,
    foreignContent: body.foreign ? ReplyBody.contentTypeOf(head) || "unknown" : undefined,
    retryAfterMs: retryAfterMs(head.headers["retry-after"], now),
    challenge: head.headers["www-authenticate"] || undefined,
    location: without(session, redirectOf(head)),
    ...(head.via !== undefined && body.last === undefined && { via: head.via })
  }
  const { last, fault } = body
  // A refusal's status stands whatever became of its body, but a body that was not read may have had the id.
  if (last === undefined) return fault === undefined ? { http } : head.status >= 400 ? { http, bare: false } : { fault }
  if ("_tag" in last) {
    if (head.status < 400) return { http, ...unreadableOf(last) }
    return last.limit === undefined && !isFor(last, id) ? { http } : { http, bare: false }
  }
  const answer = { http, ...answerOf(last, id) }
  return last.error === undefined ? answer : { ...answer, error: without(session, last.error) }
}

/** An HTTP reply that has arrived whole. */
export interface WholeReply {
  /** The status code. */
  readonly status: number
  /** The headers, by lower-case name. */
  readonly headers: Headers
  /** The text of the body: JSON, an event stream, or anything else. */
  readonly body: string
}

/** What an HTTP reply held. */
export interface Contents {
  /** For the machines. */
  readonly answer: Answer
  /** The session id that came with it. It is kept apart from the answer because it must not reach a trace. */
  readonly session: string | undefined
  /** The server's notifications and requests that came with the response, in order. */
  readonly messages: ReadonlyArray<JsonRpc.Request | JsonRpc.Notification>
}

/** Reads a whole HTTP reply. `now` is in milliseconds since 1970, as `Retry-After` may give a date. */
export const readReply = (reply: WholeReply, posted: Posted, now: number, limits?: Partial<Limits>): Contents => {
  const reading = ReplyBody.start(reply, limitsOf(limits))
  ReplyBody.feed(reading, reply.body)
  return {
    answer: evidenceOf(reply, ReplyBody.end(reading), posted, now),
    session: reply.headers[Header.session] || undefined,
    messages: reading.asides.map(({ message }) => message)
  }
}
