/** `client.request`: one call as its user sees it, across input rounds and the methods that differ by era. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { fieldsOf, isLogLevel, metaOf, quote, withMeta } from "../protocol/Envelope.ts"
import {
  type ClientError,
  LimitExceeded,
  OutcomeUnknown,
  ProtocolViolation,
  RpcError,
  TimedOut
} from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Answers, Client, RequestOptions } from "./Api.ts"
import type { Caller } from "./Caller.ts"
import { answer, type Inbox } from "./Inbox.ts"
import type { Lease, Link } from "./Link.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Untimed, Timeouts } from "./Timeouts.ts"

export interface Options {
  readonly link: Link
  readonly send: Caller
  readonly inbox: Inbox
  readonly encoder: RequestEncoder
  readonly answers: Answers
  readonly limits: Limits
  readonly timeout: Duration.Input
  readonly watch: Timeouts
}

const timedOut = (method: string, timeout: Duration.Input, { verdict, heard }: Lease): TimedOut =>
  new TimedOut({
    trace: verdict.trace,
    message:
      `The server did not finish ${method} within ${Duration.toSeconds(timeout)} s. The request was cancelled, but may have run.` +
      (verdict.assumed && !heard
        ? ` It was sent at ${verdict.version} with no probe, and some legacy servers ignore such requests; try mode auto with the discover opening.`
        : "")
  })

const cutShort = (method: string, { verdict }: Lease): OutcomeUnknown =>
  new OutcomeUnknown({
    trace: verdict.trace,
    message: `The outcome of ${method} is unknown: the client was closed. The request was cancelled, but may have run.`
  })

export const make = ({ link, send, inbox, encoder, answers, limits, timeout, watch }: Options): Client["request"] => {
  const timeoutMs = Duration.toMillis(timeout)
  let inFlight = 0
  let lastToken = 0

  const gather = (
    result: JsonObject,
    { terms, verdict: { trace } }: Lease,
    options: RequestOptions | undefined
  ): Effect.Effect<JsonObject, ClientError> => {
    const questions = Object.entries(fieldsOf(result.inputRequests))
    if (questions.length > limits.inFlight) {
      return Effect.fail(
        new LimitExceeded({
          limit: "inFlight",
          message: overLimit("The round of questions", "inFlight", limits),
          trace
        })
      )
    }
    const answered = questions.map(([key, value]) => {
      const { method, params } = fieldsOf(value)
      const question = { method: String(method), params: fieldsOf(params) }
      return Effect.matchCauseEffect(answer(options?.answers ?? answers, question, terms.revision), {
        onSuccess: (body) => Effect.succeed([key, body] as const),
        onFailure: (cause) =>
          Effect.flatMap(Outcome.errorOf(question.method, cause), (error) =>
            Effect.fail(new RpcError({ ...error, trace }))
          )
      })
    })
    return Effect.map(Effect.all(answered, { concurrency: "unbounded" }), (entries) => ({
      inputResponses: entries.length === 0 ? undefined : Object.fromEntries(entries),
      requestState: result.requestState
    }))
  }

  const rounds = Effect.fnUntraced(function* (
    first: Lease,
    method: string,
    params: JsonObject | undefined,
    options: RequestOptions | undefined,
    untimed: Untimed
  ) {
    let next = params
    for (let round = 0, lease = first; ; round++, lease = yield* untimed(link.lease)) {
      const sent = yield* send(lease, {
        options,
        untimed,
        under: ({ terms: { revision } }) => {
          if (round > 0 && !revision.features.inputRounds) return undefined
          // With no session to hold a level, it rides on each request. With no ping, the probe shows that the server is there.
          if (method === "logging/setLevel" && !revision.features.setLevel && isLogLevel(params?.level))
            return undefined
          return method === "ping" && !revision.features.ping ? { method: "server/discover" } : { method, params: next }
        }
      })
      const { result } = sent
      const { trace, era } = sent.lease.verdict
      if (method === "logging/setLevel" && isLogLevel(params?.level)) encoder.logLevel = params.level
      if (method === "ping" || (result === undefined && round === 0)) return {}
      if (result === undefined) {
        const message = `The server became legacy while ${method} was waiting for input, so the call cannot go on. Part of it may have run.`
        return yield* new OutcomeUnknown({ message, trace })
      }
      const { resultType = "complete" } = result
      if (era === "legacy" || resultType === "complete") return result
      if (resultType !== "input_required") {
        if (Object.keys(fieldsOf(encoder.capabilities.extensions)).length > 0) return result
        const message = `The server answered ${method} with the resultType ${quote(resultType)}, but this client declared no extension that adds one.`
        return yield* new ProtocolViolation({ message, trace })
      }
      if (round >= limits.inputRounds) {
        return yield* new LimitExceeded({
          limit: "inputRounds",
          message: overLimit(`The call of ${method}`, "inputRounds", limits),
          trace
        })
      }
      next = { ...params, ...(yield* gather(result, sent.lease, options)) }
    }
  })

  const timed = (
    lease: Lease,
    method: string,
    params: JsonObject | undefined,
    options: RequestOptions | undefined
  ): Effect.Effect<JsonObject, ClientError> => {
    const duration = options?.timeout ?? timeout
    const ms = duration === timeout ? timeoutMs : Duration.toMillis(duration)
    return watch(
      (untimed) => rounds(lease, method, params, options, untimed),
      ms,
      (why) => (why === "late" ? timedOut(method, duration, link.current() ?? lease) : cutShort(method, lease))
    )
  }

  return (method, params, options) =>
    Effect.withFiber((fiber) => {
      if (inFlight >= limits.inFlight) {
        return Effect.fail(
          new LimitExceeded({ limit: "inFlight", message: overLimit("The request", "inFlight", limits), trace: [] })
        )
      }
      const progressToken = options?.onProgress && `progress-${++lastToken}`
      const traceparent = Telemetry.traceparent(fiber.context)
      let marked = progressToken ? withMeta(params, { progressToken }) : params
      if (traceparent !== undefined && !("traceparent" in metaOf(params))) marked = withMeta(marked, { traceparent })
      inFlight++
      if (options?.onProgress) inbox.progress.set(progressToken, options.onProgress)
      return Effect.onExit(
        Effect.flatMap(link.lease, (lease) => timed(lease, method, marked, options)),
        () => {
          inFlight--
          inbox.progress.delete(progressToken)
          return Effect.void
        }
      )
    })
}
