/** The requests that a server has sent to legacy clients and is waiting on. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { RpcError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import * as Operation from "../runtime/Operation.ts"
import type { Question } from "./Api.ts"

export interface Questions {
  readonly ask: (
    session: string,
    question: Question,
    send: (text: string) => Effect.Effect<void>
  ) => Effect.Effect<JsonRpc.JsonObject, RpcError>
  /** Returns whether the response answered a question that was put to this session from here. */
  readonly settle: (session: string, response: JsonRpc.Response) => boolean
  /** Fails the questions of a session that can no longer answer. */
  readonly abandon: (session: string) => void
}

/** A reader that has stalled must not hold up a cancellation. */
const withdrawalMs = 1000

/** `replica` tells this server's ids from those of the others that share its sessions. */
export const make = (replica: string | undefined, timeoutMs: number, codec: JsonRpc.Codec): Questions => {
  const open = new Map<
    unknown,
    { readonly session: string; readonly answer: Deferred.Deferred<JsonRpc.JsonObject, RpcError> }
  >()
  const failure = (message: string): Effect.Effect<never, RpcError> =>
    Effect.fail(new RpcError({ code: JsonRpc.Code.InternalError, message }))
  let lastId = 0
  return {
    ask: (session, question, send) =>
      Operation.asked(question, (params, note) => {
        const { method } = question
        const id = replica === undefined ? ++lastId : `${replica}-${++lastId}`
        note?.({ id, version: undefined })
        const answer = Deferred.makeUnsafe<JsonRpc.JsonObject, RpcError>()
        open.set(id, { session, answer })
        const withdrawal = JSON.stringify(JsonRpc.notification("notifications/cancelled", { requestId: id }))
        return Effect.andThen(send(codec.stringify(JsonRpc.request(id, method, params))), Deferred.await(answer)).pipe(
          Effect.onInterrupt(() => Effect.timeoutOption(send(withdrawal), withdrawalMs)),
          Effect.timeoutOrElse({
            duration: timeoutMs,
            orElse: () => failure(`The client did not answer ${method} within ${timeoutMs / 1000} s.`)
          }),
          Effect.ensuring(Effect.sync(() => open.delete(id)))
        )
      }),

    settle: (session, { id, result, error }) => {
      const question = open.get(id)
      if (question?.session !== session) return false
      const outcome =
        error === undefined
          ? Effect.succeed(result)
          : Effect.fail(new RpcError({ code: error.code, message: error.message, data: error.data }))
      Deferred.doneUnsafe(question.answer, outcome)
      return true
    },

    abandon: (session) => {
      for (const question of open.values()) {
        if (question.session === session)
          Deferred.doneUnsafe(question.answer, failure("The client left before it answered."))
      }
    }
  }
}
