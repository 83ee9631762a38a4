/** What a server that stands in for another one needs beyond handlers. Its sessions are always in its own memory. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Filter } from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Description } from "./Api.ts"
import type { RequestContext, Sender } from "./RequestContext.ts"

export interface Backend {
  /** What to tell this client in `initialize` or `server/discover`. */
  readonly describe: (sender: Sender) => Effect.Effect<Description, RpcError>
  /** The handler of every method, including those that a session has recorded, such as `resources/subscribe`. */
  readonly handle: (params: JsonObject, context: RequestContext) => Effect.Effect<JsonObject, RpcError>
  /** Gets every notification but cancellations. */
  readonly heard: (notification: Notification, sender: Sender) => Effect.Effect<void, RpcError>
  /** Publishes a modern subscription's changes to its address, until the scope closes. */
  readonly watch: (sender: Sender, filter: Filter, address: string) => Effect.Effect<void, RpcError, Scope.Scope>
  /** A connection has closed, or a session was deleted or has expired. */
  readonly ended: (id: string) => Effect.Effect<void>
}
