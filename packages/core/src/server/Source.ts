/** Where a message came from, and who that makes its sender. */
import type * as Effect from "effect/Effect"
import type * as Session from "../machines/server/Session.ts"
import { fieldsOf, implementationOf, isLogLevel, type LogLevel, Meta, metaOf } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import type * as JsonRpc from "../protocol/JsonRpc.ts"
import type * as Revision from "../protocol/Revision.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"
import type { Send, Sender } from "./Backend.ts"
import type { Account } from "./Budget.ts"
import type { State } from "./State.ts"

/** A connection, or one HTTP request. */
export interface Source {
  readonly sessions: Session.Config
  /** Undefined on a stream. */
  readonly headers: Headers | undefined
  /** The headers of a message's own POST on HTTP+SSE, which is a stream and so is not judged by them. */
  readonly posted?: Headers | undefined
  readonly caller: string | undefined
  readonly claims?: JsonRpc.JsonObject | undefined
  /** The connection's id, or the session id that the request names or has opened. */
  readonly id: string | undefined
  readonly send: Send | undefined
  readonly account: Account
  /** Learns the version that the client speaks. */
  readonly speaks: (version: string) => void
  /** What a request from here takes beyond its message. */
  readonly overhead: number
  /** Runs while a request is under way, to show its client and any proxy that it is. */
  readonly keepOpen: (() => Effect.Effect<never>) | undefined
  readonly load: () => Effect.Effect<Session.State, StoreUnavailable>
  /** Gives false if there is no room for the session. */
  readonly open: (record: SessionRecord) => Effect.Effect<boolean, StoreUnavailable>
  /** Follows `open` once `initialize` has its outcome. */
  readonly settle: (keep: boolean) => Effect.Effect<void, StoreUnavailable>
  readonly update: (change: (record: SessionRecord) => SessionRecord) => Effect.Effect<void, StoreUnavailable>
}

const connectionOf = ({ headers, id }: Source): string | undefined => (headers === undefined ? id : undefined)

export const modernSender = (
  revision: Revision.Revision,
  params: JsonRpc.JsonObject | undefined,
  source: Source
): Sender => {
  const meta = metaOf(params)
  const [level, info] = [meta[Meta.logLevel], meta[Meta.clientInfo]]
  const capabilities = fieldsOf(meta[Meta.capabilities])
  return {
    revision,
    account: source.account,
    connection: connectionOf(source),
    logLevel: level !== undefined && isLogLevel(level) ? level : undefined,
    peer: {
      era: "modern",
      version: revision.version,
      capabilities,
      clientInfo: implementationOf(info),
      caller: source.caller,
      claims: source.claims,
      session: undefined
    }
  }
}

/** A legacy server chooses the level until its client does. */
export const logLevelOf = (state: State, record: Session.State): LogLevel | undefined =>
  record?.logLevel ?? (state.capabilities.logging === undefined ? undefined : "info")

export const legacySender = (
  state: State,
  revision: Revision.Revision,
  record: Session.State,
  source: Source
): Sender => ({
  revision,
  account: source.account,
  connection: connectionOf(source),
  logLevel: logLevelOf(state, record),
  peer: {
    era: "legacy",
    version: revision.version,
    capabilities: Capabilities.client(fieldsOf(record?.capabilities), revision),
    clientInfo: record?.clientInfo,
    caller: source.caller,
    claims: source.claims,
    session: record && source.id
  }
})
