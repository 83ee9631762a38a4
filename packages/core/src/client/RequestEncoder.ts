/** How a client words its requests in each era. */
import { type Implementation, type LogLevel, Meta, withMeta } from "../protocol/Envelope.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Revision } from "../protocol/Revision.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import type { Options } from "./Api.ts"

export interface RequestEncoder {
  /** In the newest revision's shape. */
  readonly capabilities: JsonRpc.JsonObject
  logLevel: LogLevel | undefined
  readonly request: (method: string, params: JsonRpc.JsonObject | undefined, revision: Revision) => JsonRpc.Request
  readonly initialize: (revision: Revision) => JsonRpc.Request
}

/** What a client calls itself when it is given no `info`. */
export const anonymous: Implementation = { name: "mcp-negotiate", version: "0.1.0" }

export const make = ({ info = anonymous, answers = {}, capabilities: declared, logLevel }: Options): RequestEncoder => {
  const capabilities = { ...Capabilities.impliedBy(Object.keys(answers)), ...declared }
  const envelopes = new Map<Revision, JsonRpc.JsonObject>()
  let lastId = 0

  const envelopeOf = (revision: Revision): JsonRpc.JsonObject => {
    const envelope = envelopes.get(revision) ?? {
      [Meta.version]: revision.version,
      [Meta.clientInfo]: info,
      [Meta.capabilities]: Capabilities.client(capabilities, revision)
    }
    envelopes.set(revision, envelope)
    return envelope
  }

  const encoder: RequestEncoder = {
    capabilities,
    logLevel,
    request: (method, params, revision) => {
      const shaped = Translate.params(method, params, revision)
      if (revision.era === "legacy") return JsonRpc.request(++lastId, method, shaped)
      const enveloped = withMeta(shaped, envelopeOf(revision))
      // A level in the caller's own _meta wins over the client's.
      const _meta = encoder.logLevel && {
        [Meta.logLevel]: encoder.logLevel,
        ...(enveloped._meta as JsonRpc.JsonObject)
      }
      return JsonRpc.request(++lastId, method, _meta === undefined ? enveloped : { ...enveloped, _meta })
    },
    initialize: (revision) =>
      JsonRpc.request(++lastId, "initialize", {
        protocolVersion: revision.version,
        capabilities: Capabilities.client(capabilities, revision),
        clientInfo: info
      })
  }
  return encoder
}
