import type { Implementation, LogLevel } from "./Envelope.ts"
import type { JsonObject } from "./JsonRpc.ts"

/** Everything that a legacy session remembers, as plain JSON. */
export interface SessionRecord {
  /** The version that `initialize` settled on. */
  readonly version: string
  /** What the client declared in `initialize`. */
  readonly capabilities: JsonObject
  /** The client's name and version, if it gave them. */
  readonly clientInfo?: Implementation | undefined
  /** The caller that opened the session, where callers have names. */
  readonly owner?: string | undefined
  /** Whether the session has had its one warning about a version header that differs. */
  readonly warned: boolean
  /** The level from `logging/setLevel`. */
  readonly logLevel?: LogLevel | undefined
  /** The URIs from `resources/subscribe`. */
  readonly subscriptions: ReadonlyArray<string>
}
