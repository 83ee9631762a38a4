/** The deprecated HTTP+SSE transport: a GET stream and the POSTs that name it make up one shared stream. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import * as Events from "../protocol/Events.ts"
import * as Background from "../runtime/Background.ts"
import type { IncomingRequest } from "../services/HttpEndpoint.ts"
import type { Identity } from "./Authorization.ts"
import { Claim } from "./Budget.ts"
import type { HttpResponse } from "./HttpResponse.ts"
import { type Outgoing, silence } from "./Outgoing.ts"
import type { State } from "./State.ts"
import * as StreamServing from "./StreamServing.ts"

export interface SseHosting {
  readonly count: () => number
  /** How the caller stands to the stream that a request has a message for. */
  readonly named: (url: string, caller: string | undefined) => HttpAdmission.Event["stream"]
  /** `path` is where its client is told to send messages. */
  readonly open: (path: string, caller: string | undefined, response: HttpResponse) => Effect.Effect<Outgoing>
  /** Gives false if the stream has ended. */
  readonly post: (request: IncomingRequest, identity: Identity, body: string) => Effect.Effect<boolean>
}

interface Hosted extends Pick<StreamServing.Served, "take"> {
  readonly caller: string | undefined
  /** Held while the stream takes a message. */
  readonly turn: Semaphore.Semaphore
  readonly fork: Background.Fork
}

/** The query parameter that ties a POST to its stream. */
const parameter = "sessionId"

const idIn = (url: string): string | null =>
  url.includes("?") ? new URLSearchParams(url.slice(url.indexOf("?"))).get(parameter) : null

export const make = (state: State): SseHosting => {
  const streams = new Map<string, Hosted>()
  return {
    count: () => streams.size,

    named: (url, caller) => {
      const id = idIn(url)
      if (id === null) return undefined
      const stream = streams.get(id)
      return stream !== undefined && stream.caller === caller ? "own" : "unknown"
    },

    open: Effect.fnUntraced(function* (path, caller, response) {
      const id = crypto.randomUUID()
      const connection = { send: (text: string) => response.write(Events.encode(text), false) }
      const { take, gone } = yield* StreamServing.open(state, connection, new Claim(response.claim.account), caller)
      streams.set(id, { caller, take, turn: Semaphore.makeUnsafe(1), fork: yield* Background.make() })
      yield* Effect.addFinalizer(() => Effect.sync(() => streams.delete(id)))
      yield* response.write(Events.encode(`${path}?${parameter}=${id}`, "endpoint"))
      yield* Effect.forkScoped(response.keepOpen())
      yield* Effect.raceFirst(gone, state.drained.await)
      return silence
    }, Effect.scoped),

    post: ({ url, headers }, { claims }, body) => {
      const id = idIn(url) ?? ""
      const stream = streams.get(id)
      if (stream === undefined) return Effect.succeed(false)
      const { take, turn, fork } = stream
      // A message waits in its POST, where it is counted. It starts from there too, so that its handler has the async
      // context of that request and not of the stream's.
      return Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(restore(turn.take(1)), () => {
          if (!streams.has(id)) return Effect.as(turn.release(1), false)
          fork(Effect.ensuring(take([body], { claims, posted: headers }), turn.release(1)))
          return Effect.succeed(true)
        })
      )
    }
  }
}
