/** The server as its users see it. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Implementation, LogLevel } from "../protocol/Envelope.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Era, Revision } from "../protocol/Revision.ts"
import type { HttpEndpoint, HttpOptions } from "../services/HttpEndpoint.ts"
import type { Connection, Transport, TransportError } from "../services/Transport.ts"

/** The client behind a message: from its `_meta` if it is modern, from its session if it is legacy. */
export interface Peer {
  /** The era of `version`. */
  readonly era: Era
  /** The revision that the client speaks. */
  readonly version: string
  /** What the client declared. */
  readonly capabilities: JsonObject
  /** The client's name and version, if it gave them. */
  readonly clientInfo: Implementation | undefined
  /** The name that `authorize` gave the caller. */
  readonly caller: string | undefined
  /** The claims that `authorize` gave for the HTTP request that this message came in. */
  readonly claims?: JsonObject | undefined
  /** Identifies a legacy session. It is a credential: keep it out of logs. */
  readonly session: string | undefined
}

/** Something to ask the client: `elicitation/create`, `sampling/createMessage` or `roots/list`. */
export interface Question {
  /** What kind of question it is. */
  readonly method: string
  /** The question, in the newest revision's shape. */
  readonly params?: JsonObject | undefined
}

/** What a handler knows about its request and can do for it. Everything here works in both eras. */
export interface Context extends Peer {
  /** The request's method, which a "*" handler needs. */
  readonly method: string
  /** On HTTP, the headers that this request came with. They may hold credentials: keep them out of logs. */
  readonly headers?: Headers | undefined
  /** The extensions that both sides declare, with the client's settings. */
  readonly extensions: JsonObject
  /** The least severe log that the client wants, if it wants any. */
  readonly logLevel: LogLevel | undefined
  /** Reports progress, if the client asked for it. */
  progress(progress: {
    readonly progress: number
    readonly total?: number
    readonly message?: string
  }): Effect.Effect<void>
  /** Sends a log notification, if the client wants that level. */
  log(level: LogLevel, data: unknown, logger?: string): Effect.Effect<void>
  /** Sends any other notification that belongs to this request. */
  notify(method: string, params?: JsonObject): Effect.Effect<void>
  /** Fails with -32021 unless the client has declared these capabilities. */
  require(capabilities: JsonObject): Effect.Effect<void, RpcError>
  /**
   * Asks the client, and returns its answers under the same keys. For a modern client the handler stops here and runs
   * again from its start when the answers arrive, so wrap earlier effects in `once`. A changed question is asked again.
   */
  ask<Key extends string>(questions: Readonly<Record<Key, Question>>): Effect.Effect<Record<Key, JsonObject>, RpcError>
  /** Runs an effect in the first round of a call, and returns its JSON result in the later ones. */
  once<A, E, R>(key: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R>
}

/** Returns a result in the newest revision's shape. `RpcError` is sent as it is; any other failure becomes -32603. */
export type Handler<R = never> = (params: JsonObject, context: Context) => Effect.Effect<JsonObject, unknown, R>

/** What a server says about itself in `server/discover` and `initialize`. */
export interface Description {
  /** The server's name and version. */
  readonly info: Implementation
  /** In the newest revision's shape. Default: `tools`, `prompts`, `resources` and `completions`, as handled. */
  readonly capabilities?: JsonObject | undefined
  /** Advice to a model on how to use the server. */
  readonly instructions?: string | undefined
}

/** What a server serves, and to whom. */
export interface Options<R = never> extends Description {
  /** Handlers by method. "*" takes every method that has none. */
  readonly handlers: Readonly<Record<string, Handler<R>>>
  /** Gets the client's notifications, except cancellations and `notifications/initialized`. */
  readonly onNotification?: ((notification: Notification, peer: Peer) => Effect.Effect<void, unknown, R>) | undefined
  /** Default `dual`. */
  readonly era?: "dual" | Era | undefined
  /** The revisions to speak. Default: all known ones. */
  readonly revisions?: ReadonlyArray<Revision | string> | undefined
  /** Seals `requestState`, and the messages between replicas, which need the same one. Default: none is shared. */
  readonly secret?: string | undefined
  /** How long a client has to answer a question. Default 10 minutes. */
  readonly inputTimeout?: Duration.Input | undefined
  /** Replaces some of the default limits. */
  readonly limits?: Partial<Limits> | undefined
}

/** A server for both eras. One server may serve any number of connections and endpoints at once. */
export interface Server {
  /** The limits in force, defaults included. */
  readonly limits: Limits
  /** Opens the stream transport in context, and serves it until the client is gone. */
  readonly serve: Effect.Effect<void, TransportError, Transport>
  /** Serves one connection until the client is gone. */
  readonly accept: (connection: Connection) => Effect.Effect<void>
  /** The server as an HTTP endpoint. */
  readonly http: (options?: HttpOptions) => HttpEndpoint
  /** Tells every subscribed client of a change, such as `notifications/tools/list_changed`, in its own era's way. */
  readonly publish: (method: string, params?: JsonObject) => Effect.Effect<void>
  /** Refuses new requests, ends subscriptions, and returns when the requests in flight have been answered. */
  readonly drain: Effect.Effect<void>
}
