/** A core as the `Server` that users hold. */
import * as Effect from "effect/Effect"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, overLimit } from "../protocol/Limits.ts"
import { Transport } from "../services/Transport.ts"
import type { Server } from "./Api.ts"
import type { Core } from "./State.ts"
import * as HttpServing from "./HttpServing.ts"
import * as StreamServing from "./StreamServing.ts"

export const make = (core: Core): Server => ({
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
})
