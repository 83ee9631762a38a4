/** Handlers of the standard methods, with the protocol's types. */
import * as Effect from "effect/Effect"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type { Requests } from "../protocol/shapes/Requests.ts"
import type { Answered, Asked, AskedFreely, Written } from "../protocol/shapes/Signatures.ts"
import * as Checked from "../runtime/Checked.ts"
import type { Context, Handler } from "./Api.ts"

/** A context whose `ask` knows the answer to each standard question. */
export interface TypedContext extends Context {
  /** Asks questions of kinds that are not standard. */
  ask<Key extends string, M extends string>(
    questions: AskedFreely<Key, M>
  ): Effect.Effect<Record<Key, JsonObject>, RpcError>
  /** Asks the client, and returns its answers under the same keys. Wrap earlier effects in `once`. */
  ask<Q extends Asked>(questions: Q): Effect.Effect<Answered<Q>, RpcError>
  /** Sends any other notification that belongs to this request. */
  notify(method: string, params?: object): Effect.Effect<void>
}

/** Handlers of standard methods, each with its own params and result. */
export type TypedHandlers<R = never> = {
  readonly [M in keyof Requests]?:
    | ((
        params: Requests[M]["params"],
        context: TypedContext
      ) => Effect.Effect<Written<Requests[M]["result"]>, unknown, R>)
    | undefined
}

/** Makes the `handlers` option from typed handlers. Params that do not fit are refused with -32602 before one runs. */
export const handlers = <R = never>(typed: TypedHandlers<R>): Record<string, Handler<R>> =>
  Checked.all<Context, Effect.Effect<JsonObject, unknown, R>>(typed, Effect.fail)
