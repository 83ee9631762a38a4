/** `client.request` and `client.notify`: one call as its user sees it, with its timeout and across its input rounds. */
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Agreement from "../machines/client/Agreement.ts"
import * as Failure from "../machines/client/Failure.ts"
import { fieldsOf, isLogLevel, metaOf, quote, withMeta } from "../protocol/Envelope.ts"
import { type ClientError, LimitExceeded, ProtocolViolation, RpcError, TimedOut } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Answers, Client, RequestOptions } from "./Api.ts"
import type { Caller, Plan } from "./Caller.ts"
import type { Driver } from "./Driver.ts"
import { errorOf } from "./Failures.ts"
import { answer, type Inbox } from "./Inbox.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Stopwatch, Timeouts } from "./Timeouts.ts"

export interface Options {
  readonly driver: Driver
  readonly call: Caller
  readonly closing: Effect.Effect<void>
  readonly inbox: Inbox
  readonly encoder: RequestEncoder
  readonly answers: Answers
  readonly limits: Limits
  readonly timeout: Duration.Input
  readonly timeouts: Timeouts
}

type Timed = Plan & { readonly stopwatch: Stopwatch }

const timedOut = (wish: Agreement.Wish, timeout: Duration.Input, { calls, agreed }: Agreement.State): TimedOut => {
  const under = agreed ?? calls.find((open) => open.wish === wish)?.under
  const hint =
    under?.assumed && !under.heard
      ? ` It was sent at ${under.terms.revision.version} with no probe, and some legacy servers ignore such requests; try mode auto with the discover opening.`
      : ""
  return new TimedOut({
    trace: under?.trace ?? [],
    message: wish.notification
      ? `The server did not take ${wish.method} in time.`
      : `The server did not finish ${wish.method} within ${Duration.toSeconds(timeout)} s. The request was cancelled, but may have run.${hint}`
  })
}

export const make = (settings: Options): Pick<Client, "request" | "notify"> => {
  const { driver, call, closing, inbox, encoder, answers, limits, timeout, timeouts } = settings
  const timeoutMs = Duration.toMillis(timeout)
  let inFlight = 0
  let lastToken = 0

  const gather = (
    result: JsonObject,
    { terms, trace }: Agreement.Agreed,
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

  const rounds = (plan: Timed, first: Timed, round: number): Effect.Effect<JsonObject, ClientError> =>
    Effect.flatMap(call(plan), ({ result, agreed }): Effect.Effect<JsonObject, ClientError> => {
      const { wish, params, options, stopwatch } = first
      const { method = "" } = wish
      const { trace, terms } = agreed
      if (wish.needs === "setLevel" && isLogLevel(params?.level)) encoder.logLevel = params.level
      if (method === "ping" || result === undefined) return Effect.succeed({})
      const { resultType = "complete" } = result
      if (!terms.revision.features.resultType || resultType === "complete") return Effect.succeed(result)
      if (resultType !== "input_required") {
        if (Object.keys(fieldsOf(encoder.capabilities.extensions)).length > 0) return Effect.succeed(result)
        const message = `The server answered ${method} with the resultType ${quote(resultType)}, but this client declared no extension that adds one.`
        return new ProtocolViolation({ message, trace })
      }
      if (round >= limits.inputRounds) {
        const message = overLimit(`The call of ${method}`, "inputRounds", limits)
        return new LimitExceeded({ limit: "inputRounds", message, trace })
      }
      const late = Deferred.makeUnsafe<never, ClientError>()
      timeouts.onLate(stopwatch, (error) => Deferred.doneUnsafe(late, Effect.fail(error)))
      const cutShort = Effect.flatMap(closing, () => Effect.fail(errorOf(Failure.cutShort(method), trace)))
      return Effect.flatMap(
        Effect.raceAllFirst([gather(result, agreed, options), Deferred.await(late), cutShort]),
        (input) =>
          rounds({ ...first, wish: { method, continues: true }, params: { ...params, ...input } }, first, round + 1)
      )
    })

  /** Starts a call's clock, so it must be run at once. `onEnd` runs however the call ends. */
  const timed = (
    wish: Plan["wish"],
    params: JsonObject | undefined,
    options?: RequestOptions,
    onEnd?: () => void
  ): Effect.Effect<JsonObject, ClientError> => {
    const duration = options?.timeout ?? timeout
    const ms = duration === timeout ? timeoutMs : Duration.toMillis(duration)
    const plan = {
      wish,
      params,
      options,
      stopwatch: timeouts.watch(ms, () => timedOut(wish, duration, driver.state()))
    }
    return Effect.onExit(rounds(plan, plan, 0), () => {
      timeouts.release(plan.stopwatch)
      onEnd?.()
      return Effect.void
    })
  }

  const request: Client["request"] = (method, params, options) =>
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
      // With no session to hold a level, it rides on each request.
      const needs = method === "logging/setLevel" && isLogLevel(params?.level) ? "setLevel" : undefined
      return timed({ method, needs }, marked, options, () => {
        inFlight--
        inbox.progress.delete(progressToken)
      })
    })

  return {
    request,
    notify: (method, params) => Effect.asVoid(Effect.suspend(() => timed({ method, notification: true }, params)))
  }
}
