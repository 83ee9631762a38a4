/**
 * Calls that stay open on a legacy server while their modern client goes away to answer a question.
 *
 * The call runs in a fiber of its own. Each round of the client's request attends it until it ends or asks again.
 */
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import { fieldsOf, type Implementation, quote } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import { type Question, roundKeys } from "../protocol/Rounds.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import { omit } from "../protocol/translate/Edit.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import type { Fork } from "../runtime/Background.ts"
import { canonical } from "../runtime/Seal.ts"
import { following } from "../runtime/TraceContext.ts"
import type { Job } from "../server/Backend.ts"
import type { Ask, Call } from "./Call.ts"
import { failure, refusal } from "./Failures.ts"

type Result = Effect.Effect<JsonObject, RpcError>

export interface HeldCall extends Call {
  /** Puts a question to the call's client, in this round or the next. */
  readonly ask: Ask
  /** Waits until the client has stayed away for long enough to be a person who is thinking, or who has left. */
  readonly lingers: Effect.Effect<void>
  /** Waits for the questions that the server has sent together with one that has arrived. */
  settle?: Effect.Effect<unknown> | undefined
}

/** How a call is carried out. */
export interface Plan {
  readonly work: (call: HeldCall) => Result
  /** Wraps each round. The work starts within the first. */
  readonly round?: ((call: HeldCall, round: Result) => Result) | undefined
}

export interface HeldCalls {
  /** Serves a call's first round. `info` names the server in the results that ask. */
  readonly begin: (job: Job, plan: Plan, info: Implementation) => Result
  /** Serves a later round, if its `requestState` is that of a call which is held here. */
  readonly resume: (job: Job, params: JsonObject) => Result | undefined
  readonly size: () => number
}

export interface Options {
  readonly fork: Fork
  readonly limits: Limits
  /** A call whose client stays away for this long is cancelled. */
  readonly timeout: Duration.Input
}

const invalid = (message: string): RpcError => new RpcError({ code: Code.InvalidParams, message })

export const gone = invalid(
  "The requestState has been used already, belongs to another request, or its call is no longer held. Start the call again without it."
)

const over = failure("The call that the question belongs to has ended.")

const lingerMs = 2000

const identityOf = ({ request: { method, params = {} } }: Job): string =>
  canonical([method, omit(params, [...roundKeys, "_meta"])])

export const make = ({ fork, limits, timeout }: Options): HeldCalls => {
  /** The calls whose clients are away, by the `requestState` that each was given. One works once. */
  const away = new Map<unknown, (job: Job, responses: unknown) => Result>()
  let size = 0

  const hold = (first: Job, plan: Plan, info: Implementation): Result => {
    const open = new Map<string, { question: Question; answer: Deferred.Deferred<JsonObject, RpcError> }>()
    const [stirred, lingering] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    let work: Fiber.Fiber<JsonObject, RpcError> | undefined
    let lastKey = 0
    /** Its rounds stay in memory for as long as the call does. */
    const kept: Array<() => void> = []

    const call: HeldCall = {
      job: first,
      lingers: lingering.await,
      ask: Effect.fnUntraced(function* (question) {
        const needed = Capabilities.neededFor(question)
        if (Object.keys(needed).length === 0) {
          const message = `Method not found: a modern client cannot be asked ${quote(question.method)}.`
          return yield* new RpcError({ code: Code.MethodNotFound, message })
        }
        const lacking = Capabilities.refusal(needed, call.job.sender.peer.capabilities)
        if (lacking !== undefined) return yield* new RpcError(lacking)
        if (work?.pollUnsafe() !== undefined) return yield* over
        const [key, answer] = [`question-${++lastKey}`, Deferred.makeUnsafe<JsonObject, RpcError>()]
        open.set(key, { question, answer })
        stirred.openUnsafe()
        return yield* Effect.ensuring(
          Deferred.await(answer),
          Effect.sync(() => open.delete(key))
        )
      })
    }

    /** An answer must not reach the server once the connection may be another client's. */
    const finished = (): void => {
      for (const { answer } of open.values()) Deferred.doneUnsafe(answer, Effect.fail(over))
      stirred.openUnsafe()
    }

    const end = Effect.sync(() => {
      size--
      for (const release of kept) release()
      work?.interruptUnsafe()
    })

    /** Lets the client go with a result that asks, and waits for it to come back. */
    const park = (requestState: string): void => {
      kept.push(call.job.keep())
      const expiry = fork(
        Effect.all(
          [
            Effect.delay(lingering.open, lingerMs),
            Effect.delay(
              Effect.suspend(() => (away.delete(requestState) ? end : Effect.void)),
              timeout
            )
          ],
          { concurrency: "unbounded" }
        )
      )
      away.set(requestState, (job, responses) => {
        if (identityOf(job) !== identityOf(first)) return Effect.fail(gone)
        if (responses !== undefined && !Predicate.isObject(responses))
          return invalid(`"inputResponses" must be an object.`)
        const answers = Object.entries(fieldsOf(responses))
        for (const [key, answer] of answers) {
          const method = open.get(key)?.question.method
          if (method !== undefined && !Translate.isAnswer(method, answer)) {
            return invalid(`The client's answer to ${quote(key)} is not a result of ${method}.`)
          }
        }
        away.delete(requestState)
        expiry.interruptUnsafe()
        return round(job, answers)
      })
    }

    const round = (job: Job, answers: ReadonlyArray<readonly [string, unknown]>): Result => {
      call.job = job
      let requestState: string | undefined
      const attend = Effect.gen(function* () {
        if (work === undefined) (work = following(fork)(plan.work(call))).addObserver(finished)
        for (const [key, answer] of answers) {
          const waiting = open.get(key)
          open.delete(key)
          if (waiting !== undefined) yield* Deferred.succeed(waiting.answer, fieldsOf(answer))
        }
        while (work.pollUnsafe() === undefined && open.size === 0) {
          stirred.closeUnsafe()
          yield* stirred.await
          if (open.size > 0) yield* call.settle ?? Effect.yieldNow
        }
        const exit = work.pollUnsafe()
        if (exit !== undefined) return yield* exit
        const inputRequests = Object.fromEntries([...open].map(([key, { question }]) => [key, question]))
        requestState = crypto.randomUUID()
        const asking = { resultType: "input_required", inputRequests, requestState }
        return Translate.result(job.request.method, asking, job.sender.revision, info)
      })
      return Effect.onExit(Effect.interruptible(plan.round?.(call, attend) ?? attend), (exit) =>
        exit._tag === "Success" && requestState !== undefined ? Effect.succeed(park(requestState)) : end
      )
    }

    size++
    return round(first, [])
  }

  // A call that is held must be attended, ended or set to expire.
  const whole = (serve: () => Result): Result => Effect.uninterruptible(Effect.suspend(serve))

  return {
    begin: (job, plan, info) =>
      whole(() =>
        size < limits.inFlight
          ? hold(job, plan, info)
          : refusal({ code: Code.InternalError, message: overLimit("One more held call", "inFlight", limits) })
      ),
    resume: (job, { requestState, inputResponses }) =>
      away.has(requestState) ? whole(() => away.get(requestState)?.(job, inputResponses) ?? gone) : undefined,
    size: () => size
  }
}
