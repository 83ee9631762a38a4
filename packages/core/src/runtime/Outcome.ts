/** Turns what user code did into what a peer is told. Both roles answer requests, so both use it. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type Codec, type ErrorObject, type Response, error } from "../protocol/JsonRpc.ts"
import { exceeds, type Limits, overLimit } from "../protocol/Limits.ts"
import * as Log from "./Log.ts"

/** An `RpcError` is meant for the peer. Anything else may hold secrets, so it is logged and the peer gets -32603. */
export const errorOf = (method: string, cause: Cause.Cause<unknown>): Effect.Effect<ErrorObject> => {
  const failure = Cause.squash(cause)
  if (failure instanceof RpcError)
    return Effect.succeed({ code: failure.code, message: failure.message, data: failure.data })
  const internal = { code: Code.InternalError, message: "Internal error: the handler failed. Its log has the cause." }
  return Effect.as(Log.error(`The handler of ${JSON.stringify(method)} failed.`, cause), internal)
}

/** A response as text, or the error that says why it cannot be sent. */
export const attempt = (response: Response, limits: Limits, codec: Codec): string | ErrorObject => {
  try {
    const text = codec.stringify(response)
    if (!exceeds(text, limits.messageBytes)) return text
    return { code: Code.InternalError, message: overLimit("The request ran, but its response", "messageBytes", limits) }
  } catch (cause) {
    return { code: Code.InternalError, message: `The response is not JSON: ${(cause as Error).message}` }
  }
}

/** A response as text. One that cannot be sent becomes an error that can, so that the request does not hang. */
export const encode = (response: Response, limits: Limits, codec: Codec): string => {
  const text = attempt(response, limits, codec)
  return typeof text === "string" ? text : codec.stringify(error(response.id ?? null, text))
}
