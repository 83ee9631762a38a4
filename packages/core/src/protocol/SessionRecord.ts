import type { Implementation, LogLevel } from "./Envelope.ts"
import type { JsonObject } from "./JsonRpc.ts"

/** Everything that a legacy session remembers, as plain JSON. */
export interface SessionRecord {
  /** The version that `initialize` settled on. */
  readonly version: string
  readonly capabilities: JsonObject
  readonly clientInfo?: Implementation | undefined
  /** The caller that opened the session, where callers have names. */
  readonly owner?: string | undefined
  /** Whether the session has had its one warning about a version header that differs. */
  readonly warned: boolean
  readonly logLevel?: LogLevel | undefined
  /** The URIs from `resources/subscribe`. */
  readonly subscriptions: ReadonlyArray<string>
}
