/** Where legacy HTTP sessions live, and how replicas that share them reach each other. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Limits } from "../protocol/Limits.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"

/** The store cannot be reached. Legacy requests get 503 meanwhile, so that clients keep their sessions. */
export class StoreUnavailable extends Data.TaggedError("StoreUnavailable")<{ readonly message: string }> {}

/** A store of sessions. Every operation fails promptly, rather than waits, while the store is down. */
export interface SessionStore {
  /** Adds a session. False when `limits.sessions` are open already. */
  readonly create: (id: string, record: SessionRecord, limits: Limits) => Effect.Effect<boolean, StoreUnavailable>
  /** Reads a session and restarts its idle expiry. */
  readonly touch: (id: string, limits: Limits) => Effect.Effect<SessionRecord | undefined, StoreUnavailable>
  /** Changes a session, if it still exists, without losing a concurrent change. `change` may run more than once. */
  readonly update: (
    id: string,
    change: (record: SessionRecord) => SessionRecord
  ) => Effect.Effect<void, StoreUnavailable>
  /** Ends a session, if it exists. */
  readonly remove: (id: string) => Effect.Effect<void, StoreUnavailable>
  /** Present when several servers share the store. */
  readonly replicas?: Replicas | undefined
}

/** A channel among the servers that share a store. */
export interface Replicas {
  /** Sends text to every replica. The sender may get it too. */
  readonly broadcast: (text: string) => Effect.Effect<void, StoreUnavailable>
  /**
   * Receives broadcasts in order until the scope closes, across outages. Returns once listening, or found down. What
   * waits for `onText` should stay within the server's `memoryBytes`.
   */
  readonly receive: (
    onText: (text: string) => Effect.Effect<void>,
    limits?: Limits
  ) => Effect.Effect<void, never, Scope.Scope>
}

/** The service. Without a layer, each server keeps its sessions in its own memory. */
export const SessionStore: Context.Service<SessionStore, SessionStore> = Context.Service("mcp-negotiate/SessionStore")
