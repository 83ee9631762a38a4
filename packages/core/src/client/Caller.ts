/** A caller's request or notification as an errand for the driver: worded afresh for the terms of each attempt. */
import * as Effect from "effect/Effect"
import type * as Agreement from "../machines/client/Agreement.ts"
import { type Answer, isDenied } from "../machines/client/Answer.ts"
import { type ClientError, RpcError, Unauthorized } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import { notification } from "../protocol/Wording.ts"
import * as Log from "../runtime/Log.ts"
import type { RequestOptions } from "./Api.ts"
import { encode } from "./Channel.ts"
import type { Delivered, Driver, Errand } from "./Driver.ts"
import { errorOf } from "./Failures.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Stopwatch } from "./Timeouts.ts"
import * as ToolHeaders from "./ToolHeaders.ts"
import * as Tracing from "./Tracing.ts"

/** The settings of a request, with those that a relay needs because it sends the rounds of a call one by one. */
export interface RoundOptions extends RequestOptions {
  /** Marks a later round. */
  readonly continues?: boolean | undefined
  /** The `Mcp-Param-*` headers to send for a tool that has not been listed. */
  readonly paramHeaders?: Headers | undefined
  /** Lists the tools on this client, in its own place, when the server finds those headers wrong. */
  readonly relist?: Effect.Effect<void> | undefined
}

export interface Plan {
  readonly wish: Agreement.Wish
  readonly params?: JsonRpc.JsonObject | undefined
  readonly options?: RoundOptions | undefined
  readonly stopwatch?: Stopwatch | undefined
  /** Marks a subscription, and gets the id of each attempt before it is sent. */
  readonly onId?: ((id: JsonRpc.Id) => void) | undefined
}

export type Caller = (plan: Plan) => Effect.Effect<Delivered, ClientError>

/** The pages of `tools/list` that are read in search of one tool's headers. */
const relistPages = 100

const mirrors = ({ terms, stream }: Pick<Agreement.Agreed, "terms" | "stream">): boolean =>
  terms.revision.era === "modern" && stream === null

/** A server's error with the newest revision's code for it. */
const lifted = (method: string, error: ClientError): ClientError => {
  if (error._tag !== "RpcError") return error
  const { code, message, data } = Translate.error(method, error, Revision.newest)
  return new RpcError({ code, message, data, trace: error.trace })
}

/**
 * A relay's error for whatever came under 401 or 403, even with the request's id or in a later round. It is in our own
 * words, because the server's often repeat the credentials, and those are not the reader's.
 */
const denial = ({ method }: Agreement.Wish, error: ClientError, { http, error: given }: Answer): ClientError => {
  if (error._tag === "Unauthorized" || http === undefined) return error
  const message = `The server answered ${method} with HTTP ${http.status}${given ? ` and error ${given.code}` : ""}. The call may have run in part.`
  return new Unauthorized({ message, status: http.status, trace: error.trace ?? [] })
}

export interface Options {
  readonly driver: Driver
  readonly limits: Limits
  readonly codec: JsonRpc.Codec
  readonly encoder: RequestEncoder
  /** Whether errors are for another client, and keep their codes. */
  readonly relays: boolean
  /** The transport's. */
  readonly key: string | undefined
}

export const make = (settings: Options): Caller => {
  const { driver, limits, codec, encoder, relays } = settings
  const toolHeaders = ToolHeaders.make()

  const sendOf =
    (
      { wish, options, onId }: Plan,
      params: Plan["params"],
      onAnswer?: (answer: Answer) => void,
      onAttempt?: Tracing.OnAttempt
    ): Errand["send"] =>
    (command, channel) => {
      const { method, terms } = command
      const message = wish.notification
        ? notification(method, params, terms)
        : encoder.request(method, method === wish.method ? params : undefined, terms.revision)
      const text = encode(message, limits, codec)
      if (typeof text !== "string") return Effect.fail(errorOf(text, driver.state().agreed?.trace ?? []))
      if (!("id" in message)) return Effect.map(channel.tell(message, terms), (answer) => ({ answer }))
      const request = message as JsonRpc.Request
      const headers =
        method === "tools/call" && mirrors(command) ? (toolHeaders.forCall(params) ?? options?.paramHeaders) : undefined
      onId?.(request.id)
      if (method === wish.method) onAttempt?.(request, terms, channel)
      const purpose = onId === undefined ? "call" : "subscription"
      const received = channel.call({ message: request, text, terms, purpose, headers, options })
      return onAnswer && method === wish.method
        ? Effect.map(received, (got) => {
            onAnswer(got.answer)
            return got
          })
        : received
    }

  const relist = Effect.fnUntraced(function* ({ params }: Plan) {
    let cursor: unknown
    for (let page = 0; page < relistPages; page++) {
      const { result } = yield* call({ wish: { method: "tools/list" }, params: { cursor } })
      cursor = result?.nextCursor
      if (typeof cursor !== "string" || toolHeaders.forCall(params) !== undefined) return
    }
  })

  const call: Caller = (plan) => {
    const { wish, stopwatch } = plan
    let last: Answer | undefined
    const run = (params: Plan["params"], onAttempt?: Tracing.OnAttempt): ReturnType<Caller> => {
      const send = sendOf(plan, params, relays ? (answer) => (last = answer) : undefined, onAttempt)
      return driver.run({ wish, stopwatch, send, relist: () => plan.options?.relist ?? relist(plan) })
    }
    return Effect.matchEffect(
      wish.method === undefined || wish.notification
        ? run(plan.params)
        : Tracing.call(wish.method, plan.params, settings, run),
      {
        onFailure: (error) => {
          if (!relays) return Effect.fail(lifted(wish.method ?? "", error))
          return Effect.fail(last !== undefined && isDenied(last) ? denial(wish, error, last) : error)
        },
        onSuccess: (delivered) => {
          const { agreed, result, warning } = delivered
          const learnt =
            result !== undefined && wish.method === "tools/list" && mirrors(agreed)
              ? Effect.map(toolHeaders.learn(result), (page) => ({ ...delivered, result: page }))
              : Effect.succeed(delivered)
          return warning === undefined ? learnt : Effect.andThen(Log.warning(warning), learnt)
        }
      }
    )
  }
  return call
}
