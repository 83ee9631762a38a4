/** The client as its users see it. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Filter } from "../protocol/Changes.ts"
import type { Trace } from "../protocol/Decision.ts"
import type { Implementation, LogLevel } from "../protocol/Envelope.ts"
import type { ClientError } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Era, Revision } from "../protocol/Revision.ts"

/**
 * Answers to a server's questions by method: `elicitation/create`, `sampling/createMessage`, `roots/list`. They serve
 * a legacy server's requests and a modern server's `input_required` rounds alike. Fail with `RpcError` to send one.
 * "*" takes every method that has no answer of its own, and implies no capability.
 */
export type Answers = Readonly<
  Record<string, (params: JsonObject, method: string) => Effect.Effect<JsonObject, unknown>>
>

/** How a client negotiates and what it offers. */
export interface Options {
  /** The client's name and version. Default: this library's. */
  readonly info?: Implementation | undefined
  /** `auto` (default), `modern` (never falls back), `legacy` (never probes), or one version to pin. */
  readonly mode?: "auto" | "modern" | "legacy" | (string & {}) | undefined
  /** `discover` (default) probes first. `lazy` sends the first real request as modern, and pays only if that is wrong. */
  readonly opening?: "discover" | "lazy" | undefined
  /** The revisions to speak. Default: all known ones. */
  readonly revisions?: ReadonlyArray<Revision | string> | undefined
  /** Declared in the newest revision's shape, on top of those that `answers` imply. */
  readonly capabilities?: JsonObject | undefined
  /** Answers to the server's questions, by method. */
  readonly answers?: Answers | undefined
  /** Gets the notifications that no request or subscription takes, in order with results. It holds up the connection. */
  readonly onNotification?: ((notification: Notification) => Effect.Effect<void>) | undefined
  /** The least severe log notifications to ask for. */
  readonly logLevel?: LogLevel | undefined
  /** How long an unanswered probe waits before the next step. Default 3 seconds. */
  readonly probeTimeout?: Duration.Input | undefined
  /** The bound on one whole negotiation. Default 120 seconds. */
  readonly deadline?: Duration.Input | undefined
  /** The bound on one request, less any wait for a negotiation. Default 10 minutes. */
  readonly timeout?: Duration.Input | undefined
  /** How long a `VerdictStore` keeps a verdict. Default 1 day. */
  readonly verdictTtl?: Duration.Input | undefined
  /** Keeps the digits of numbers, in params from `Verbatim.parse` and in what is given to `Verbatim.stringify`. */
  readonly verbatim?: boolean | undefined
  /** Replaces some of the default limits. */
  readonly limits?: Partial<Limits> | undefined
}

/** Settings for one request. Its callbacks hold up the connection, so they must not wait for another request. */
export interface RequestOptions {
  /** Replaces the client's `timeout`. */
  readonly timeout?: Duration.Input | undefined
  /** Asks for progress, and gets the params of each progress notification. */
  readonly onProgress?: ((progress: JsonObject) => Effect.Effect<void>) | undefined
  /** Gets the other notifications, such as logs, that an exchange transport delivers with this request. */
  readonly onNotification?: ((notification: Notification) => Effect.Effect<void>) | undefined
  /** Replaces the client's `answers` for the questions that are known to belong to this request. */
  readonly answers?: Answers | undefined
}

/** The revision that was agreed with a server, and why. */
export interface Verdict {
  /** The era of `version`. */
  readonly era: Era
  /** The revision that calls are sent in. */
  readonly version: string
  /** The name of the transport in use. */
  readonly transport: string
  /** True while the version is a guess (lazy, pinned or stored) that no answer has borne out. */
  readonly assumed: boolean
  /** The server's name and version, once it has told them. */
  readonly serverInfo?: Implementation | undefined
  /** The server's capabilities. Absent until a probe or a handshake has told them. */
  readonly capabilities?: JsonObject | undefined
  /** The extensions that both sides declare, with the server's settings. */
  readonly extensions: JsonObject
  /** The server's advice on how to use it. */
  readonly instructions?: string | undefined
  /** The decisions that led here. */
  readonly trace: Trace
}

/** A connection to one server, of either era. It negotiates on first use and again when the server changes. */
export interface Client {
  /** The current verdict, after negotiating if there is none. It may be an assumed one. */
  readonly verdict: Effect.Effect<Verdict, ClientError>
  /** A verdict with the server's own description of itself: probes if the current one lacks it. */
  readonly discover: Effect.Effect<Verdict, ClientError>
  /** Sends a request, at most once, and returns its result. Interrupting it cancels the request. */
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RequestOptions
  ) => Effect.Effect<JsonObject, ClientError>
  /** Sends a notification, unless the agreed revision does not have it. */
  readonly notify: (method: string, params?: JsonObject) => Effect.Effect<void, ClientError>
  /** Every notification from now until the scope or the client closes, except progress and the changes that `listen` delivers. */
  readonly notifications: Effect.Effect<Stream.Stream<Notification>, never, Scope.Scope>
  /** Subscribes to changes until the scope closes. Returns once subscribed, and resubscribes after a reconnect. */
  readonly listen: (filter: Filter) => Effect.Effect<Stream.Stream<Notification, ClientError>, ClientError, Scope.Scope>
}
