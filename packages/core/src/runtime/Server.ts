/** A server for clients of either era, built from handlers by method. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, overLimit } from "../protocol/Limits.ts"
import type { Options, Server } from "./server/Api.ts"
import * as Core from "./server/Core.ts"
import * as HttpServing from "./server/HttpServing.ts"
import * as StreamServing from "./server/StreamServing.ts"
import { Transport } from "./Transport.ts"

export type { Context, Description, Handler, Options, Peer, Question, Server } from "./server/Api.ts"

/** Makes a server. Its handlers run with the services in context, until the scope closes. */
export const make = <R = never>(options: Options<R>): Effect.Effect<Server, never, R | Scope.Scope> =>
  Effect.map(Core.make(options as Options), (core) => ({
    limits: core.limits,

    serve: Effect.scoped(
      Effect.gen(function* () {
        const transport = yield* Transport
        if (transport.kind !== "stream") {
          return yield* Effect.die(new TypeError("server.serve needs a stream transport. For HTTP, use server.http()."))
        }
        yield* StreamServing.serve(core, yield* transport.open(core.limits))
      })
    ),

    accept: (connection) => StreamServing.serve(core, connection),

    http: (httpOptions) => HttpServing.make(core, httpOptions),

    publish: (method, params) =>
      Effect.suspend(() => {
        const notification = JsonRpc.notification(method, params)
        if (exceeds(JSON.stringify(notification), core.limits.messageBytes)) {
          return Effect.logWarning(overLimit(`A ${method} was not sent: it`, "messageBytes", core.limits))
        }
        return Effect.catch(core.signal({ _tag: "Publish", notification }), ({ message }) =>
          Effect.logWarning(`Other replicas were not told of ${method}: ${message}`)
        )
      }),

    drain: Effect.suspend(() => {
      core.draining = true
      core.audience.dismiss(() => true)
      return Effect.asVoid(Effect.andThen(core.flights.landed, core.drained.open))
    })
  }))
