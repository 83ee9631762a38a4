/** The deprecated HTTP+SSE transport: a GET stream and the POSTs that name it make up one shared stream. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { refuse } from "../machines/server/Refusal.ts"
import { Code, type Frame } from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Events from "../protocol/Events.ts"
import type { State } from "./State.ts"
import { heartbeatMs, type HttpResponse } from "./HttpResponse.ts"
import { refusalOf, type Reply } from "./Router.ts"
import * as StreamServing from "./StreamServing.ts"

export interface SseHosting {
  readonly open: (caller: string | undefined, response: HttpResponse) => Effect.Effect<Reply>
  readonly post: (id: string, caller: string | undefined, body: Frame) => Effect.Effect<Reply>
}

/** The query parameter that ties a POST to its stream. */
export const parameter = "sessionId"

export const make = (state: State, path: string): SseHosting => {
  const streams = new Map<string, { readonly caller: string | undefined; readonly inbox: Queue.Queue<Frame> }>()
  return {
    open: Effect.fnUntraced(function* (caller, response) {
      if (streams.size >= state.limits.sessions) {
        return refusalOf(null, refuse(503, Code.InternalError, overLimit("One more session", "sessions", state.limits)))
      }
      const id = crypto.randomUUID()
      const inbox = yield* Queue.bounded<Frame>(1)
      streams.set(id, { caller, inbox })
      yield* Effect.addFinalizer(() =>
        Effect.andThen(
          Effect.sync(() => streams.delete(id)),
          Queue.shutdown(inbox)
        )
      )
      yield* response.write(Events.encode(`${path}?${parameter}=${id}`, "endpoint"))
      yield* Effect.forkScoped(Effect.forever(Effect.delay(response.beat(), heartbeatMs)))
      const served = StreamServing.serve(state, { send: response.send, incoming: Stream.fromQueue(inbox) }, caller)
      yield* Effect.raceFirst(served, state.drained.await)
      return { status: 200, text: "", owed: false }
    }, Effect.scoped),

    post: (id, caller, body) => {
      const stream = streams.get(id)
      const gone = refusalOf(
        null,
        refuse(404, Code.InvalidRequest, "The session is unknown or has ended. Open a new stream.")
      )
      if (stream === undefined || stream.caller !== caller) return Effect.succeed(gone)
      return Effect.map(Queue.offer(stream.inbox, body), (taken) =>
        taken ? { status: 202, text: "", owed: false } : gone
      )
    }
  }
}
