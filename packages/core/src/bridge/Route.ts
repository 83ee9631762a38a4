/** The way to the server for one legacy session, or for the modern clients that share a pool. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Filter } from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"
import type { Options, Verdict } from "../client/Api.ts"
import type { State } from "../server/State.ts"
import type { RequestContext, Sender } from "../server/RequestContext.ts"
import type { Tell, Upstream } from "./Upstream.ts"

export interface Route {
  /** The server's description of itself to these clients. */
  readonly verdict: Effect.Effect<Verdict, RpcError>
  readonly call: (params: JsonObject, context: RequestContext) => Effect.Effect<JsonObject, RpcError>
  readonly notify: (notification: Notification) => Effect.Effect<void, RpcError>
  readonly watch: (filter: Filter, tell: Tell) => Effect.Effect<void, RpcError, Scope.Scope>
  /** Whether a client is waiting on it, though no request of theirs is in flight. */
  readonly isAwaited: () => boolean
}

/** What a route is made from. */
export interface Ground {
  readonly state: State
  /** That of the first message. */
  readonly sender: Sender
  /** It closes when the route ends. */
  readonly scope: Scope.Scope
  readonly fork: Fork
  /** Whether one more connection is within the limit, if need be in the place of an idle route. */
  readonly hasRoom: () => boolean
  /** Opens a connection, after `hasRoom` or in the place of one that is closed first. */
  readonly connect: (
    options: Pick<Options, "info" | "capabilities" | "answers" | "onNotification">,
    replaced?: Upstream
  ) => Upstream
}
