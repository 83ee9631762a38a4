/** The deprecated HTTP+SSE transport: a GET stream and the POSTs that name it make up one shared stream. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import * as Events from "../protocol/Events.ts"
import type { Frame } from "../protocol/JsonRpc.ts"
import { Claim } from "./Budget.ts"
import type { HttpResponse } from "./HttpResponse.ts"
import { type Outgoing, silence } from "./Outgoing.ts"
import type { State } from "./State.ts"
import * as StreamServing from "./StreamServing.ts"

export interface SseHosting {
  readonly count: () => number
  /** How the caller stands to the stream that a request has a message for. */
  readonly named: (url: string, caller: string | undefined) => HttpAdmission.Event["stream"]
  readonly open: (caller: string | undefined, response: HttpResponse) => Effect.Effect<Outgoing>
  /** Gives false if the stream has ended. */
  readonly post: (url: string, body: string) => Effect.Effect<boolean>
}

/** The query parameter that ties a POST to its stream. */
const parameter = "sessionId"

const idIn = (url: string): string | null =>
  url.includes("?") ? new URLSearchParams(url.slice(url.indexOf("?"))).get(parameter) : null

export const make = (state: State, path: string): SseHosting => {
  const streams = new Map<string, { readonly caller: string | undefined; readonly inbox: Queue.Queue<Frame> }>()
  return {
    count: () => streams.size,

    named: (url, caller) => {
      const id = idIn(url)
      if (id === null) return undefined
      const stream = streams.get(id)
      return stream !== undefined && stream.caller === caller ? "own" : "unknown"
    },

    open: Effect.fnUntraced(function* (caller, response) {
      const id = crypto.randomUUID()
      // A message waits in its POST, where it is counted.
      const inbox = yield* Queue.bounded<Frame>(0)
      streams.set(id, { caller, inbox })
      yield* Effect.addFinalizer(() =>
        Effect.andThen(
          Effect.sync(() => streams.delete(id)),
          Queue.shutdown(inbox)
        )
      )
      yield* response.write(Events.encode(`${path}?${parameter}=${id}`, "endpoint"))
      yield* Effect.forkScoped(response.keepOpen())
      const connection = {
        send: (text: string) => response.write(Events.encode(text), false),
        incoming: Stream.fromQueue(inbox)
      }
      const served = StreamServing.admitted(state, connection, new Claim(response.claim.account), caller)
      yield* Effect.raceFirst(served, state.drained.await)
      return silence
    }, Effect.scoped),

    post: (url, body) => {
      const stream = streams.get(idIn(url) ?? "")
      return stream === undefined ? Effect.succeed(false) : Queue.offer(stream.inbox, body)
    }
  }
}
