/** The way to the server for one legacy session, or for the modern clients that share a pool. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Filter } from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"
import type { Frontend, Job, Sender, Tell } from "../server/Backend.ts"
import type { Listing } from "./Listing.ts"
import type { Described, Offer, Upstream } from "./Upstream.ts"

export interface Route {
  /** The connection that speaks for all of the route's. */
  readonly first: () => Upstream
  /** The server's description of itself, for a probe or a handshake. */
  readonly describe: (job: Job) => Effect.Effect<Described, RpcError>
  readonly call: (job: Job, params: JsonObject) => Effect.Effect<JsonObject, RpcError>
  readonly notify: (notification: Notification) => Effect.Effect<void, RpcError>
  readonly watch: (filter: Filter, tell: Tell, job: Job) => Effect.Effect<Filter, RpcError, Scope.Scope>
  /** Whether a client is waiting on it, though no request of theirs is in flight. */
  readonly isAwaited: () => boolean
}

/** What a route is made from. */
export interface Ground {
  readonly frontend: Frontend
  /** That of the first message. */
  readonly sender: Sender
  /** It closes when the route ends. */
  readonly scope: Scope.Scope
  readonly fork: Fork
  readonly listing: Listing
  /** Whether one more connection is within the limit, if need be in the place of an idle route. */
  readonly hasRoom: () => boolean
  /** Opens a connection, after `hasRoom` or in the place of one that is closed first. */
  readonly connect: (offer: Offer, replaced?: Upstream) => Upstream
}
