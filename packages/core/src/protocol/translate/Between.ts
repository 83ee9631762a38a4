/** A message on its way between two peers. It changes only where their revisions differ, or where it has a slip. */
import { fieldsOf, type Implementation, metaOf, withMeta } from "../Envelope.ts"
import { Code, type ErrorObject, type JsonObject } from "../JsonRpc.ts"
import type { Revision } from "../Revision.ts"
import type { Question } from "../Rounds.ts"
import * as Tasks from "../Tasks.ts"
import * as Capabilities from "./Capabilities.ts"
import { omit, omitWithin, within } from "./Edit.ts"
import * as Mend from "./Mend.ts"
import * as Translate from "./Translate.ts"

/** A client and a server. */
export interface Pair {
  readonly client: Revision
  readonly server: Revision
  /** Whether the client has the connection to itself, as a legacy server's tasks need. */
  readonly inSession: boolean
}

const isOneRevision = ({ client, server }: Pair): boolean => client.version === server.version

export const isModern = ({ client, server }: Pair): boolean => client.era === "modern" && server.era === "modern"

/** Whether a task of the server's is one that the client can use. */
export const sharesTasks = (pair: Pair): boolean =>
  isModern(pair) || (pair.inSession && pair.client.features.tasks === true && pair.server.features.tasks === true)

/** Params or a result with no mention of a task that their reader does not know. */
const unrelated = (body: JsonObject, pair: Pair): JsonObject =>
  sharesTasks(pair) ? body : omitWithin(body, "_meta", [Tasks.related])

/** The server's capabilities as the client is shown them. */
export const capabilities = (description: JsonObject, pair: Pair): JsonObject => {
  const declared = Mend.capabilities(fieldsOf(description.capabilities))
  const usable = sharesTasks(pair) ? declared : omitWithin(omit(declared, ["tasks"]), "extensions", [Tasks.extension])
  if (isOneRevision(pair)) return usable
  // A revision with no capability for completions still has the method, and its clients simply try it.
  const implied = pair.server.features.completions ? usable : { completions: {}, ...usable }
  return Capabilities.server(implied, pair.client)
}

/** The members in which the two eras describe a server differently. */
const eraKeys = ["protocolVersion", "serverInfo", "supportedVersions", "resultType", "ttlMs", "cacheScope"]

/** The server's handshake or discover result as the result of the client's. `modern` is what is served per request. */
export const description = (
  method: string,
  body: JsonObject,
  pair: Pair,
  info: Implementation,
  modern: ReadonlyArray<Revision>
): JsonObject => {
  const mended = Mend.resultOf(method, { ...body, serverInfo: info }, true)
  const server = { info: mended.serverInfo as Implementation }
  const {
    _meta,
    capabilities: _none,
    instructions: _nor,
    ...own
  } = Translate.description(method, server, pair.client, modern)
  const theirs = omit(mended, isModern(pair) ? ["serverInfo"] : eraKeys)
  const merged = { ...theirs, ...own, capabilities: capabilities(body, pair) }
  const named = _meta === undefined ? merged : withMeta(merged, { ...fieldsOf(_meta), ...metaOf(body) })
  return Translate.result(method, named, pair.client, server.info)
}

/** The server's result as the client must get it. */
export const result = (method: string, body: JsonObject, pair: Pair, info: Implementation): JsonObject => {
  const { client, server } = pair
  const mended = unrelated(Mend.resultOf(method, body, server.features.anySchema === true), pair)
  const hidesTasks = method === "tools/list" && !sharesTasks(pair) && (!isOneRevision(pair) || server.features.tasks)
  const shown = hidesTasks ? within(mended, "tools", (tool) => omitWithin(tool, "execution", ["taskSupport"])) : mended
  if (isOneRevision(pair) && (client.era === "legacy" || body.resultType !== undefined)) return shown
  // A legacy result is complete, whatever members it has.
  const isFinal = server.era === "legacy" && client.era === "modern"
  return Translate.result(method, isFinal ? omit(shown, ["resultType"]) : shown, client, info)
}

/** The server's error as the client must get it. */
export const error = (method: string, body: ErrorObject, pair: Pair): ErrorObject => {
  const { client, server } = pair
  switch (body.code) {
    case Code.UnsupportedVersion:
    case Code.HeaderMismatch:
      // In the modern era these are about one hop, and would have the client send its request again.
      return client.era === "legacy" && server.era === "legacy" ? body : Translate.handlerError(method, body, client)
    case Code.ResourceNotFound:
    case Code.InvalidParams:
      if (client.features.resourceNotFoundCode === server.features.resourceNotFoundCode) return body
  }
  return isOneRevision(pair) ? body : Translate.error(method, body, client)
}

/** The params of the server's question or notification as the client must get them. */
export const params = ({ method, params: body }: Question, pair: Pair): JsonObject | undefined => {
  const shown = body && unrelated(body, pair)
  return isOneRevision(pair) ? shown : Translate.params(method, shown, pair.client)
}

/** The client's answer to a question, given as the server put it, as the server must get it. */
export const answer = (question: Question, body: JsonObject, pair: Pair): JsonObject =>
  isOneRevision(pair) ? body : Translate.reply(question, Translate.lift(question, body, pair.client), pair.server)
