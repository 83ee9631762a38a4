/** Numbers one client's requests, and words them with its info and capabilities. */
import { type Implementation, type LogLevel, Meta, metaOf } from "../protocol/Envelope.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Revision } from "../protocol/Revision.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Wording from "../protocol/Wording.ts"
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

/** With `relays`, params that have an envelope are another client's, and keep all of it but the version. */
export const make = (
  { info = anonymous, answers = {}, capabilities: declared, logLevel }: Options,
  relays: boolean
): RequestEncoder => {
  const capabilities = { ...Capabilities.impliedBy(Object.keys(answers)), ...declared }
  const envelopes = new Map<Revision, JsonRpc.JsonObject>()
  let lastId = 0
  const encoder: RequestEncoder & Wording.Identity = {
    info,
    capabilities,
    logLevel,
    request: (method, params, revision) => {
      const own = envelopes.get(revision) ?? Wording.envelopeOf(revision, encoder)
      envelopes.set(revision, own)
      const envelope = relays && Meta.capabilities in metaOf(params) ? { [Meta.version]: revision.version } : own
      return JsonRpc.request(++lastId, method, Wording.paramsOf(method, params, revision, envelope, encoder.logLevel))
    },
    initialize: (revision) => Wording.initialize(++lastId, { revision }, encoder)
  }
  return encoder
}
