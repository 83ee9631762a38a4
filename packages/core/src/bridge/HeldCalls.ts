/**
 * Calls that stay open upstream while their modern client goes away to answer a question.
 *
 * The call runs in a fiber of its own. Each round of the client's request attends it until it ends or asks again.
 */
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import type { Fork } from "../runtime/Background.ts"
import type { Question } from "../server/Api.ts"
import type { RequestContext } from "../server/RequestContext.ts"
import { type Call, failure } from "./Upstream.ts"

type Result = Effect.Effect<JsonObject, RpcError>

export interface HeldCall extends Call {
  /** Puts a question to the call's client, in this round or the next. */
  readonly ask: (question: Question) => Result
}

/** How a call is carried out. */
export interface Plan {
  readonly work: (call: HeldCall) => Result
  /** Wraps each round. The work starts within the first. */
  readonly round?: ((call: HeldCall, round: Result) => Result) | undefined
}

export interface HeldCalls {
  /** Serves one round of a request. The plan is used only in the first. */
  readonly serve: (context: RequestContext, plan: Effect.Effect<Plan, RpcError>) => Result
  readonly size: () => number
}

const gone = new RpcError({
  code: Code.InvalidParams,
  message: "The requestState has been used already, or its call is no longer held. Start the call again without it."
})

const over = failure("The call that the question belongs to has ended.")

/** One call, and the way to serve a round of it. */
const hold = (
  first: RequestContext,
  plan: Plan,
  { fork, timeout, forget }: { readonly fork: Fork; readonly timeout: Duration.Input; readonly forget: () => void }
): ((context: RequestContext) => Result) => {
  const open = new Map<
    string,
    { readonly question: Question; readonly answer: Deferred.Deferred<JsonObject, RpcError> }
  >()
  const stirred = Latch.makeUnsafe()
  let work: Fiber.Fiber<JsonObject, RpcError> | undefined
  let expiry: Fiber.Fiber<void> | undefined
  /** The questions that the client went away with. */
  let asked: Record<string, Question> | undefined
  let lastKey = 0
  /** Only the latest requestState holds this ticket, and using it takes a new one, so none can be replayed. */
  let ticket = 0

  const call: HeldCall = {
    context: first,
    ask: Effect.fnUntraced(function* (question) {
      const needed = Capabilities.neededFor(question)
      if (Object.keys(needed).length === 0) {
        const message = `Method not found: a modern client cannot be asked ${JSON.stringify(question.method)}.`
        return yield* new RpcError({ code: Code.MethodNotFound, message })
      }
      yield* call.context.require(needed)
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
    forget()
    work?.interruptUnsafe()
  })

  return Effect.fnUntraced(function* (context) {
    const due = ticket
    const shown = context === first || (yield* context.once(`ticket ${due}`, Effect.succeed(false)))
    if (!shown || due !== ticket) return yield* gone
    ticket++
    call.context = context
    expiry?.interruptUnsafe()
    let away = false

    const attend = Effect.gen(function* () {
      if (work === undefined) (work = fork(plan.work(call))).addObserver(finished)
      for (;;) {
        if (asked !== undefined) {
          yield* context.once(`ticket ${++ticket}`, Effect.succeed(true))
          const answers = yield* Effect.onInterrupt(context.ask(asked), () => Effect.sync(() => (away = true)))
          for (const [key, answer] of Object.entries(answers)) {
            const waiting = open.get(key)
            open.delete(key)
            if (waiting !== undefined) yield* Deferred.succeed(waiting.answer, answer)
          }
        }
        stirred.closeUnsafe()
        const exit = work.pollUnsafe()
        if (exit !== undefined) return yield* exit
        asked = open.size === 0 ? undefined : Object.fromEntries([...open].map(([key, it]) => [key, it.question]))
        if (asked === undefined) yield* stirred.await
      }
    })

    return yield* Effect.onExit(Effect.interruptible(plan.round?.(call, attend) ?? attend), () =>
      away ? Effect.sync(() => void (expiry = fork(Effect.delay(end, timeout)))) : end
    )
  })
}

/** A call whose client stays away for `timeout` is cancelled. */
export const make = (fork: Fork, limits: Limits, timeout: Duration.Input): HeldCalls => {
  const held = new Map<string, (context: RequestContext) => Result>()

  const begin = Effect.fnUntraced(function* (context: RequestContext, planned: Effect.Effect<Plan, RpcError>) {
    const plan = yield* Effect.interruptible(planned)
    if (held.size >= limits.inFlight) return yield* failure(overLimit("One more held call", "inFlight", limits))
    const id = crypto.randomUUID()
    held.set(id, hold(context, plan, { fork, timeout, forget: () => held.delete(id) }))
    return id
  })

  return {
    serve: (context, plan) =>
      context.once("call", begin(context, plan)).pipe(
        Effect.flatMap((id) => held.get(id)?.(context) ?? Effect.fail(gone)),
        // A call that is held must be attended, ended or set to expire.
        Effect.uninterruptible
      ),
    size: () => held.size
  }
}
