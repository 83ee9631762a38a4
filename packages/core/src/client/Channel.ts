/** A transport as the client's programs use it: messages go in, and evidence comes out. There is one for each kind. */
import type * as Effect from "effect/Effect"
import type { Answer } from "../machines/client/Answer.ts"
import type { Failure } from "../machines/client/Failure.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, type Limits, overLimit } from "../protocol/Limits.ts"
import { notification, type Terms } from "../protocol/Wording.ts"
import type { RequestOptions } from "./Api.ts"

export type { Terms }

/** A request on its way out. */
export interface Outgoing {
  readonly message: JsonRpc.Request
  readonly text: string
  readonly terms: Terms
  /** A `call` is cancelled when it is interrupted. So is a `subscription`, which is not expected to end. */
  readonly purpose: "negotiation" | "call" | "subscription"
  readonly headers?: Headers | undefined
  readonly options?: RequestOptions | undefined
  /** On HTTP, hears `true` when the reply opens as an event stream, and `false` for each message ahead of the response. */
  readonly onEmpty?: ((isEmpty: boolean) => void) | undefined
}

/** An answer, and the session id that came with it. The id is kept apart because it must not reach a trace. */
export interface Received {
  readonly answer: Answer
  readonly session?: string | undefined
}

export interface Channel {
  readonly name: string
  readonly call: (outgoing: Outgoing) => Effect.Effect<Received>
  /** Sends a notification, or a response that has been serialised. */
  readonly tell: (message: JsonRpc.Notification | string, terms: Terms) => Effect.Effect<Answer>
}

/** A user's request or notification as text, or why it cannot be sent. */
export const encode = (message: JsonRpc.Notification, limits: Limits, codec: JsonRpc.Codec): string | Failure => {
  try {
    const text = codec.stringify(message)
    if (!exceeds(text, limits.messageBytes)) return text
  } catch (cause) {
    const problem = `The params of ${message.method} are not JSON, so nothing was sent: ${String(cause)}`
    return { _tag: "RpcError", code: JsonRpc.Code.InvalidParams, message: problem }
  }
  const what = "id" in message ? "The request" : "The notification"
  return { _tag: "LimitExceeded", limit: "messageBytes", message: overLimit(what, "messageBytes", limits) }
}

export const cancellation = ({ message, terms }: Outgoing): JsonRpc.Notification =>
  notification("notifications/cancelled", { requestId: message.id }, terms)
