/** The `Server` that users hold, over the state of a server or of a bridge. */
import * as Effect from "effect/Effect"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, overLimit } from "../protocol/Limits.ts"
import * as Log from "../runtime/Log.ts"
import { Transport } from "../services/Transport.ts"
import type { Server } from "./Api.ts"
import type { State } from "./State.ts"
import * as HttpServing from "./HttpServing.ts"
import * as StreamServing from "./StreamServing.ts"

export const make = (state: State): Server => ({
  limits: state.limits,

  serve: Effect.scoped(
    Effect.gen(function* () {
      const transport = yield* Transport
      if (transport.kind !== "stream") {
        return yield* Effect.die(new TypeError("server.serve needs a stream transport. For HTTP, use server.http()."))
      }
      yield* StreamServing.serve(state, yield* transport.open(state.limits))
    })
  ),

  accept: (connection) => StreamServing.serve(state, connection),

  http: (httpOptions) => HttpServing.make(state, httpOptions),

  publish: (method, params) =>
    Effect.suspend(() => {
      const text = JSON.stringify(JsonRpc.notification(method, params))
      if (exceeds(text, state.limits.messageBytes)) {
        return Log.warning(overLimit(`A ${method} was not sent: it`, "messageBytes", state.limits))
      }
      // It is written out later, by when its owner may have changed the params.
      const notification = JSON.parse(text) as JsonRpc.Notification
      return Effect.catch(state.signal({ _tag: "Publish", notification }), ({ message }) =>
        Log.warning(`Other replicas were not told of ${method}: ${message}`)
      )
    }),

  drain: Effect.suspend(() => {
    state.draining = true
    state.subscribers.dismiss(() => true)
    return Effect.asVoid(Effect.andThen(state.inFlight.idle, state.drained.open))
  })
})
