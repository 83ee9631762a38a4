/** `client.request` and `client.notify`: one call as its user sees it, with its timeout and across its input rounds. */
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Agreement from "../machines/client/Agreement.ts"
import * as Failure from "../machines/client/Failure.ts"
import { fieldsOf, isLogLevel, quote, withMeta } from "../protocol/Envelope.ts"
import { type ClientError, LimitExceeded, ProtocolViolation, RpcError, TimedOut } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import * as Rounds from "../protocol/Rounds.ts"
import * as Outcome from "../runtime/Outcome.ts"
import type { Answers, Client, RequestOptions } from "./Api.ts"
import type { Caller, Plan, RoundOptions } from "./Caller.ts"
import type { Driver } from "./Driver.ts"
import { errorOf } from "./Failures.ts"
import { answer, type Inbox } from "./Inbox.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Timeouts } from "./Timeouts.ts"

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
  /** Whether results are for another client, so that each request is one round. */
  readonly relays: boolean
}

export interface Requests extends Pick<Client, "notify"> {
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RoundOptions
  ) => Effect.Effect<JsonObject, ClientError>
}

type Timed = Plan & { readonly progress: Rounds.Progress | undefined }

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

export const make = (settings: Options): Requests => {
  const { driver, call, closing, inbox, encoder, answers, limits, timeout, timeouts, relays } = settings
  const timeoutMs = Duration.toMillis(timeout)
  let inFlight = 0
  let lastToken = 0

  const gather = (
    questions: ReturnType<typeof Rounds.questionsIn>,
    { terms, trace }: Agreement.Agreed,
    options: RequestOptions | undefined
  ): Effect.Effect<JsonObject, ClientError> => {
    if (questions.length > limits.inFlight) {
      return Effect.fail(
        new LimitExceeded({
          limit: "inFlight",
          message: overLimit("The round of questions", "inFlight", limits),
          trace
        })
      )
    }
    const answered = questions.map(([key, question]) =>
      Effect.matchCauseEffect(answer(options?.answers ?? answers, question, terms.revision), {
        onSuccess: (body) => Effect.succeed([key, body] as const),
        onFailure: (cause) =>
          Effect.flatMap(Outcome.errorOf(question.method, cause), (error) =>
            Effect.fail(new RpcError({ ...error, trace }))
          )
      })
    )
    return Effect.map(Effect.all(answered, { concurrency: "unbounded" }), (entries) => Object.fromEntries(entries))
  }

  const rounds = (plan: Timed, first: Timed, round: number, waits: number): Effect.Effect<JsonObject, ClientError> =>
    Effect.flatMap(call(plan), ({ result, agreed }): Effect.Effect<JsonObject, ClientError> => {
      const { wish, params, options, stopwatch } = first
      const { method = "" } = wish
      const { trace, terms } = agreed
      if (wish.needs === "setLevel" && isLogLevel(params?.level)) encoder.logLevel = params.level
      if (method === "ping" || result === undefined) return Effect.succeed({})
      const { resultType = "complete" } = result
      if (relays || !terms.revision.features.resultType || resultType === "complete") return Effect.succeed(result)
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
      const questions = Rounds.questionsIn(result)
      const isEarly = questions.length === 0
      const input = isEarly ? Effect.delay(Effect.undefined, Rounds.pauseMs(waits)) : gather(questions, agreed, options)
      return Effect.flatMap(Effect.raceAllFirst([input, Deferred.await(late), cutShort]), (inputResponses) => {
        first.progress?.restart()
        const next = { ...params, inputResponses, requestState: result.requestState }
        return rounds(
          { ...first, wish: { method, continues: true }, params: next },
          first,
          round + 1,
          isEarly ? waits + 1 : 0
        )
      })
    })

  /** Starts a call's clock, so it must be run at once. `onEnd` runs however the call ends. */
  const timed = (
    wish: Plan["wish"],
    params: JsonObject | undefined,
    options?: RoundOptions,
    progress?: Rounds.Progress,
    onEnd?: () => void
  ): Effect.Effect<JsonObject, ClientError> => {
    const duration = options?.timeout ?? timeout
    const ms = duration === timeout ? timeoutMs : duration === Infinity ? Infinity : Duration.toMillis(duration)
    const plan = {
      wish,
      params,
      options,
      progress,
      stopwatch: timeouts.watch(ms, () => timedOut(wish, duration, driver.state()))
    }
    return Effect.onExit(rounds(plan, plan, 0, 0), () => {
      timeouts.release(plan.stopwatch)
      onEnd?.()
      return Effect.void
    })
  }

  const request: Requests["request"] = (method, params, options) =>
    Effect.suspend(() => {
      if (inFlight >= limits.inFlight) {
        return Effect.fail(
          new LimitExceeded({ limit: "inFlight", message: overLimit("The request", "inFlight", limits), trace: [] })
        )
      }
      const onProgress = options?.onProgress
      const progress = onProgress && new Rounds.Progress()
      const progressToken = progress && `progress-${++lastToken}`
      const marked = progressToken ? withMeta(params, { progressToken }) : params
      inFlight++
      if (progress)
        inbox.progress.set(progressToken, (report) => (progress.admits(report) ? onProgress(report) : Effect.void))
      // With no session to hold a level, it rides on each request.
      const needs = method === "logging/setLevel" && isLogLevel(params?.level) ? "setLevel" : undefined
      return timed({ method, needs, continues: options?.continues }, marked, options, progress, () => {
        inFlight--
        inbox.progress.delete(progressToken)
      })
    })

  return {
    request,
    notify: (method, params) => Effect.asVoid(Effect.suspend(() => timed({ method, notification: true }, params)))
  }
}
