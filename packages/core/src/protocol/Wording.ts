/** How a client words its messages for a revision, and the HTTP headers that go with them. */
import { Meta, withMeta } from "./Envelope.ts"
import * as Events from "./Events.ts"
import { Header, type Headers, mirror } from "./Headers.ts"
import * as JsonRpc from "./JsonRpc.ts"
import type { Revision } from "./Revision.ts"

/** What a message is sent under. */
export interface Terms {
  /** The revision that is agreed, or being tried. */
  readonly revision: Revision
  /** The id of the legacy HTTP session, if the server gave one. */
  readonly session?: string | undefined
  /** Leaves out `MCP-Protocol-Version`. */
  readonly headerless?: true | undefined
}

/** A notification in the form of its era. */
export const notification = (
  method: string,
  params: JsonRpc.JsonObject | undefined,
  { revision }: Terms
): JsonRpc.Notification =>
  JsonRpc.notification(
    method,
    revision.era === "modern" ? withMeta(params, { [Meta.version]: revision.version }) : params
  )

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
