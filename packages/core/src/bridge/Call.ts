/** A client's request on its way through, and what the server says about it meanwhile. */
import * as Effect from "effect/Effect"
import { covers, metaOf, withMeta } from "../protocol/Envelope.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import { Progress, type Question } from "../protocol/Rounds.ts"
import { member } from "../protocol/Verbatim.ts"
import type { Job } from "../server/Backend.ts"

export type Ask = (question: Question) => Effect.Effect<JsonObject, RpcError>

export interface Call {
  /** The latest round's. */
  job: Job
  /** Takes the questions that are known to belong to this call. */
  readonly ask?: Ask | undefined
  /** Set when its client has stopped reading, so that it holds up a shared connection only once. */
  stalled?: boolean
}

/** How long a client that is not reading may hold up the connection. */
const graceMs = 5000

/** Sends a notification from the server in the reply to a call. */
export const relay = (call: Call, { method, params }: Pick<Notification, "method" | "params">): Effect.Effect<void> => {
  const { logLevel, peer } = call.job.sender
  // Only in a session is the server's level this client's alone.
  const isUnwanted =
    method === "notifications/message" && peer.session === undefined && !covers(logLevel, params?.level)
  if (isUnwanted || call.stalled) return Effect.void
  return Effect.timeoutOrElse(call.job.notify(method, params), {
    duration: graceMs,
    orElse: () => Effect.sync(() => void (call.stalled = true))
  })
}

/** The calls on one connection that want progress, by the token that the server knows them by. */
export class Reporting {
  readonly #calls = new Map<unknown, { readonly call: Call; readonly progress: Progress }>()
  readonly #isShared: boolean

  constructor(isShared: boolean) {
    this.#isShared = isShared
  }

  /** Params with a token that no other call has. A client's own will do, unless other clients choose theirs too. */
  enter(call: Call, params: JsonObject): JsonObject {
    const own = metaOf(params).progressToken
    if (own === undefined) return params
    const progressToken = this.#isShared || this.#calls.has(own) ? crypto.randomUUID() : own
    this.#calls.set(progressToken, { call, progress: new Progress() })
    return progressToken === own ? params : withMeta(params, { progressToken })
  }

  /** The call with these params is being sent, for the first time or again. */
  restart(params: JsonObject): void {
    this.#calls.get(metaOf(params).progressToken)?.progress.restart()
  }

  leave(params: JsonObject): void {
    this.#calls.delete(metaOf(params).progressToken)
  }

  /** Passes a report on under the token of its call's latest round. Undefined if it is for no call in flight. */
  report(params: JsonObject): Effect.Effect<void> | undefined {
    const found = this.#calls.get(params.progressToken)
    if (found === undefined) return undefined
    const progressToken = member(metaOf(found.call.job.request.params), "progressToken")
    if (progressToken === undefined || !found.progress.admits(params)) return Effect.void
    return relay(found.call, { method: "notifications/progress", params: { ...params, progressToken } })
  }
}
