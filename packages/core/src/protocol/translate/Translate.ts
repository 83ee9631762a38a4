/**
 * From the newest revision's shapes, which users write, to those of the revision that a peer speaks.
 *
 * Every revision lets a peer ignore a field that it does not know, so optional fields such as `title` pass through.
 * What is rewritten is what the peer would refuse or overlook. A message that needs no change is returned as it is.
 */
import * as Predicate from "effect/Predicate"
import { fieldsOf, type Implementation, Meta, metaOf } from "../Envelope.ts"
import { Code, type ErrorObject, type JsonObject } from "../JsonRpc.ts"
import { type Revision, versions } from "../Revision.ts"
import type { Question } from "../Rounds.ts"
import * as Capabilities from "./Capabilities.ts"
import * as Content from "./Content.ts"
import { itemsOf, omit, omitWithin, within } from "./Edit.ts"
import * as Elicitation from "./Elicitation.ts"
import * as Tools from "./Tools.ts"

const cacheable: ReadonlySet<string> = new Set([
  "server/discover",
  "tools/list",
  "prompts/list",
  "resources/list",
  "resources/templates/list",
  "resources/read"
])

const envelopeKeys = Object.values(Meta)

/** Left in a legacy message, these would make a dual-era peer take it for a modern one. */
export const withoutEnvelope = (body: JsonObject): JsonObject => omitWithin(body, "_meta", envelopeKeys)

const payload = (method: string, body: JsonObject, revision: Revision): JsonObject => {
  switch (method) {
    case "tools/call":
      return Tools.outcome(body, revision)
    case "tools/list":
      return within(body, "tools", (tool) => Tools.definition(tool, revision))
    case "prompts/get":
      return within(body, "messages", (message) => within(message, "content", (one) => Content.block(one, revision)))
    default:
      return body
  }
}

const withCacheHints = (body: JsonObject, { features }: Revision): JsonObject => {
  if (!features.cacheHints) return omit(body, ["ttlMs", "cacheScope"])
  if ((body.resultType ?? "complete") !== "complete") return body
  if (body.ttlMs !== undefined && body.cacheScope !== undefined) return body
  // Only the handler knows whether a result may be kept or shared, so by default it is neither.
  return { ...body, ttlMs: body.ttlMs ?? 0, cacheScope: body.cacheScope ?? "private" }
}

/** A handler's result, written in the newest revision's shape, as a client of that revision must get it. */
export const result = (
  method: string,
  body: JsonObject,
  revision: Revision,
  serverInfo: Implementation
): JsonObject => {
  const content = payload(method, body, revision)
  const shaped = cacheable.has(method) ? withCacheHints(content, revision) : content
  if (!revision.features.resultType) {
    return withoutEnvelope(shaped.resultType === "complete" ? omit(shaped, ["resultType"]) : shaped)
  }
  const meta = metaOf(shaped)
  if (shaped.resultType !== undefined && meta[Meta.serverInfo] !== undefined) return shaped
  return {
    ...shaped,
    resultType: shaped.resultType ?? "complete",
    _meta: { ...meta, [Meta.serverInfo]: meta[Meta.serverInfo] ?? serverInfo }
  }
}

/**
 * What the library answers to `initialize` or `server/discover` in a handler's place. Pass it through `result`, as you
 * would a handler's. Write `capabilities` in the newest revision's shape; `modern` is that of `Acceptance.Config`.
 */
export const description = (
  method: string,
  server: {
    readonly info: Implementation
    readonly capabilities?: JsonObject | undefined
    readonly instructions?: string | undefined
  },
  revision: Revision,
  modern: ReadonlyArray<Revision>
): JsonObject => ({
  ...(method === "initialize"
    ? { protocolVersion: revision.version, serverInfo: server.info }
    : { supportedVersions: versions(modern), _meta: { [Meta.serverInfo]: server.info } }),
  capabilities: Capabilities.server(server.capabilities ?? {}, revision),
  instructions: server.instructions
})

export const urlElicitationRequired = -32042

/** An error with that revision's code for it. `data` is kept, and by it a retired code is recognised on the way back. */
export const error = (method: string, body: ErrorObject, { features }: Revision): ErrorObject => {
  const data = fieldsOf(body.data)
  const aboutResource = method.startsWith("resources/")
  // Fields are named because `body` may be an Error, whose message a spread would lose.
  const as = (code: number, message = body.message): ErrorObject =>
    body.data === undefined ? { code, message } : { code, message, data: body.data }
  switch (body.code) {
    case Code.ResourceNotFound:
      if (features.resourceNotFoundCode) return body
      return as(aboutResource || typeof data.uri === "string" ? Code.InvalidParams : Code.InternalError)
    case Code.InvalidParams: {
      // A missing resource has its URI as its only data. With more, the complaint is about something else.
      const notFound = aboutResource && typeof data.uri === "string" && Object.keys(data).length === 1
      return notFound && features.resourceNotFoundCode ? as(Code.ResourceNotFound) : body
    }
    case urlElicitationRequired: {
      if (features.elicitationIds) return body
      const urls = itemsOf(data.elicitations)
        .map((one) => fieldsOf(one).url)
        .filter(Predicate.isString)
      const unnamed = urls.filter((url) => !body.message.includes(url))
      return as(
        Code.InternalError,
        unnamed.length === 0 ? body.message : `${body.message} (open ${unnamed.join(" and ")})`
      )
    }
    case Code.InternalError:
      return features.elicitationIds && Array.isArray(data.elicitations) ? as(urlElicitationRequired) : body
    default:
      return body
  }
}

/**
 * A handler's error as a client of that revision must get it. -32022 and -32020 become -32603, because they tell a
 * client that nothing ran and that it may send the request again.
 */
export const handlerError = (method: string, body: ErrorObject, revision: Revision): ErrorObject => {
  const isReserved = body.code === Code.UnsupportedVersion || body.code === Code.HeaderMismatch
  // Fields are named because `body` may be an Error, whose message JSON would lose.
  const plain = { code: isReserved ? Code.InternalError : body.code, message: body.message }
  return error(method, body.data === undefined ? plain : { ...plain, data: body.data }, revision)
}

const sampling = (body: JsonObject, revision: Revision): JsonObject => {
  if (!revision.features.samplingTools) return Content.split(body, revision)
  const shaped = within(body, "tools", (tool) => Tools.definition(tool, revision))
  return within(shaped, "messages", (message) => toolResults(message, revision))
}

const toolResults = (message: JsonObject, revision: Revision): JsonObject =>
  within(message, "content", (block) => (block.type === "tool_result" ? Tools.outcome(block, revision) : block))

/** The params of a request, a question or a notification, as a peer of that revision must get them. */
export const params = (method: string, body: JsonObject | undefined, revision: Revision): JsonObject | undefined => {
  if (body === undefined) return body
  const shaped = revision.features.handshake ? withoutEnvelope(body) : body
  if (method === "elicitation/create") return Elicitation.question(shaped, revision)
  return method === "sampling/createMessage" ? sampling(shaped, revision) : shaped
}

/** An answer in the newest revision's shape as a server of that revision must get it. */
export const reply = (question: Question, body: JsonObject, revision: Revision): JsonObject => {
  if (question.method !== "sampling/createMessage") return body
  return revision.features.samplingTools ? toolResults(body, revision) : Content.merge(body, revision)
}

/** A user's answer as a server of that revision must get it, with the defaults of a form filled in. */
export const answer = (question: Question, body: JsonObject, revision: Revision): JsonObject =>
  question.method === "elicitation/create"
    ? Elicitation.withDefaults(question.params, body)
    : reply(question, body, revision)

/** An answer from a client of that revision, in the shape of the question as the handler wrote it. */
export const lift = (question: Question, body: JsonObject, revision: Revision): JsonObject =>
  question.method === "elicitation/create" ? Elicitation.lift(question.params, body, revision) : body

/** Whether a value has the fields that a handler will read from an answer to that method. */
export const isAnswer = (method: string, value: unknown): value is JsonObject => {
  if (!Predicate.isObject(value)) return false
  switch (method) {
    case "elicitation/create":
      return (
        (value.action === "accept" || value.action === "decline" || value.action === "cancel") &&
        Predicate.isObject(value.content ?? {})
      )
    case "sampling/createMessage":
      return typeof value.role === "string" && [value.content].flat().every(Predicate.isObject)
    case "roots/list":
      return Array.isArray(value.roots) && value.roots.every((root) => typeof fieldsOf(root).uri === "string")
    default:
      return true
  }
}
