/**
 * The one interface between a server and what answers for it: a user's handlers, or a bridge. The server negotiates,
 * admits and keeps sessions. A backend sees only accepted messages, and words its own for their sender's revision.
 */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Filter } from "../protocol/Changes.ts"
import type { LogLevel } from "../protocol/Envelope.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { Codec, ErrorObject, JsonObject, Notification, Request } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Revision } from "../protocol/Revision.ts"
import type { Question } from "../protocol/Rounds.ts"
import type { Intake } from "../services/Intake.ts"
import type { Peer } from "./Api.ts"
import type { Account } from "./Budget.ts"

export type { Server } from "./Api.ts"

/** An accepted message's sender, and how it is served. */
export interface Sender {
  readonly peer: Peer
  /** Where the memory that is held for it counts. */
  readonly account: Account
  readonly revision: Revision
  readonly logLevel: LogLevel | undefined
  /** Identifies the stream that the message came on. Undefined on Streamable HTTP. */
  readonly connection: string | undefined
  /** A bridge notes here the version at which it spoke to its server for this message. */
  serverVersion?: string | undefined
}

export type Send = (text: string) => Effect.Effect<void>

export type Tell = (notification: Notification) => Effect.Effect<void>

/** An accepted request, and the way to its client ahead of the response. */
export interface Job {
  readonly request: Request
  readonly sender: Sender
  /** Undefined on a stream. */
  readonly headers: Headers | undefined
  /** The headers of the POST that it came in, on HTTP+SSE. */
  readonly posted?: Headers | undefined
  /** Undefined once the request is answered, or if its client takes only a plain JSON reply. */
  readonly send: Send | undefined
  /** Sends a notification that belongs to the request, if there is a way and the revision has it. */
  readonly notify: (method: string, params: JsonObject | undefined) => Effect.Effect<void>
  /** Counts the request as held after it has been answered, until the function that this returns is called. */
  readonly keep: () => () => void
}

/** An error in its client's revision. Without a `status`, it has the one that goes with its code. */
export interface Failure extends ErrorObject {
  readonly status?: number | undefined
  /** For a bridge's observer. Without it, the error is the bridge's refusal to ask its server. */
  readonly outcome?: "error" | "failed" | undefined
}

export interface Backend {
  /** Answers any request but a subscription. */
  readonly serve: (job: Job) => Effect.Effect<JsonObject, Failure>
  /** Starts a modern subscription that lasts until the scope closes, and returns the part of the filter that holds. */
  readonly watch: (job: Job, filter: JsonObject, tell: Tell) => Effect.Effect<Filter, Failure, Scope.Scope>
  /** Gets every notification but cancellations. */
  readonly hear: (notification: Notification, sender: Sender, lifecycle: boolean) => Effect.Effect<void, unknown>
  /** A connection has closed, or a session was deleted or has expired. */
  readonly ended: (id: string) => Effect.Effect<void>
}

/** A legacy session, as a backend reaches it outside a request. */
export interface Session {
  readonly tell: Tell
  readonly ask: (question: Question, send: Send) => Effect.Effect<JsonObject, RpcError>
  /** Whether its client has a stream open that belongs to no request. */
  readonly isListening: () => boolean
  /** Waits for such a stream. */
  readonly stream: Effect.Effect<Send>
  /** Counts as a use, so that it does not expire yet. */
  readonly keep: Effect.Effect<void>
  /** Makes its id unknown, so that its client starts another. */
  readonly drop: Effect.Effect<void>
}

/** What a backend may know of its server. */
export interface Frontend {
  readonly limits: Limits
  /** The revisions that are served per request. */
  readonly modern: ReadonlyArray<Revision>
  readonly session: (id: string) => Session
  /** Reads another server's messages within this one's memory budget. */
  readonly upstream: { readonly codec: Codec; readonly intake: Intake }
  /** Counts so many bytes as a sender's, until the function that this returns is called, or refuses them. */
  readonly hold: (sender: Sender, bytes: number) => (() => void) | Failure
}
