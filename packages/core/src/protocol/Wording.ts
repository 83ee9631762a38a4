/** How a client words its messages for a revision, and the HTTP headers that go with them. */
import { type Implementation, type LogLevel, Meta, metaOf, withMeta } from "./Envelope.ts"
import * as Events from "./Events.ts"
import { Header, type Headers, mirror } from "./Headers.ts"
import * as JsonRpc from "./JsonRpc.ts"
import type { Revision } from "./Revision.ts"
import * as Capabilities from "./translate/Capabilities.ts"
import * as ParamHeaders from "./translate/ParamHeaders.ts"
import * as Translate from "./translate/Translate.ts"

/** What a message is sent under. */
export interface Terms {
  /** The revision that is agreed, or being tried. */
  readonly revision: Revision
  /** The id of the legacy HTTP session, if the server gave one. */
  readonly session?: string | undefined
  /** Leaves out `MCP-Protocol-Version`. */
  readonly headerless?: true | undefined
}

/** What a client says about itself: once in `initialize`, or in every modern request. */
export interface Identity {
  /** Its name and version. */
  readonly info: Implementation
  /** In the newest revision's shape. Default: none. */
  readonly capabilities?: JsonRpc.JsonObject | undefined
  /** The least severe logs that a modern request asks for. Default: no logs. */
  readonly logLevel?: LogLevel | undefined
}

/** What every modern request of a client says about it. It can be kept for as long as the revision is. */
export const envelopeOf = (revision: Revision, { info, capabilities = {} }: Identity): JsonRpc.JsonObject => ({
  [Meta.version]: revision.version,
  [Meta.clientInfo]: info,
  [Meta.capabilities]: Capabilities.client(capabilities, revision)
})

/** A request's params in the form of its revision. */
export const paramsOf = (
  method: string,
  params: JsonRpc.JsonObject | undefined,
  revision: Revision,
  envelope: JsonRpc.JsonObject,
  logLevel: LogLevel | undefined
): JsonRpc.JsonObject | undefined => {
  const shaped = Translate.params(method, params, revision)
  if (revision.era === "legacy") return shaped
  const enveloped = withMeta(shaped, envelope)
  // A level in the caller's own _meta wins over the client's.
  return logLevel === undefined
    ? enveloped
    : { ...enveloped, _meta: { [Meta.logLevel]: logLevel, ...metaOf(enveloped) } }
}

/** A request in the form of its revision, from params in the newest revision's shape. It also words the probe. */
export const request = (
  id: JsonRpc.Id,
  method: string,
  params: JsonRpc.JsonObject | undefined,
  { revision }: Terms,
  identity: Identity
): JsonRpc.Request =>
  JsonRpc.request(id, method, paramsOf(method, params, revision, envelopeOf(revision, identity), identity.logLevel))

/** The `initialize` that offers a legacy revision. */
export const initialize = (
  id: JsonRpc.Id,
  { revision }: Terms,
  { info, capabilities = {} }: Identity
): JsonRpc.Request =>
  JsonRpc.request(id, "initialize", {
    protocolVersion: revision.version,
    capabilities: Capabilities.client(capabilities, revision),
    clientInfo: info
  })

/** A notification in the form of its revision, from params in the newest revision's shape. */
export const notification = (
  method: string,
  params: JsonRpc.JsonObject | undefined,
  { revision }: Terms
): JsonRpc.Notification => {
  const shaped = Translate.params(method, params, revision)
  return JsonRpc.notification(
    method,
    revision.era === "modern" ? withMeta(shaped, { [Meta.version]: revision.version }) : shaped
  )
}

/** The headers that place a GET, a DELETE or a POST in a legacy session. */
export const legacyHeaders = ({ revision, session, headerless }: Terms): Headers => ({
  ...(!headerless && { [Header.version]: revision.version }),
  ...(session !== undefined && { [Header.session]: session })
})

/** The headers of the POST that carries a request, a notification, or the text of a response. */
export const postHeaders = (message: JsonRpc.Notification | string, terms: Terms): Headers => ({
  "content-type": "application/json",
  accept: `application/json, ${Events.contentType}`,
  ...(typeof message !== "string" && terms.revision.era === "modern"
    ? mirror(terms.revision.version, message.method, message.params)
    : typeof message !== "string" && message.method === "initialize"
      ? undefined
      : legacyHeaders(terms))
})

/**
 * The `Mcp-Param-*` headers that a modern `tools/call` adds to its POST, from the tool as `tools/list` gave it.
 * Undefined if the tool's `x-mcp-header` annotations are invalid, in which case a client must leave the tool out.
 */
export const paramHeaders = (tool: JsonRpc.JsonObject, args: unknown): Headers | undefined => {
  const bindings = ParamHeaders.read(tool)
  return typeof bindings === "string" ? undefined : ParamHeaders.headersFor(bindings, args)
}
