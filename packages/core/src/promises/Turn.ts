/**
 * One run of an async handler.
 *
 * A handler is stopped by interruption: when its request is cancelled, and when `ask` must wait for a modern client's
 * next round. An async function cannot be interrupted, so its signal is aborted and what it awaits from its context
 * rejects. That runs its `finally` blocks. Whatever it returns or throws from then on is dropped.
 *
 * Most handlers use nothing of their context and are never stopped, so all that serves those ends is made on demand.
 */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Wait from "../runtime/Wait.ts"
import { type Awaitable, outcome } from "./Crossing.ts"

type Result = Effect.Effect<JsonObject, unknown>

/** How long a stopped handler may take to unwind. One that ignores its signal must not hold up the response. */
const unwindMs = 2000

/** How often a stopped handler is refused. After that it is left waiting, or a retry loop would spin for ever. */
const refusals = 100

const ignore = (): void => {}

/** A promise that may be started now and awaited later, or never, without an unhandled rejection in between. */
const handled = <A>(promise: Promise<A>): Promise<A> => {
  promise.catch(ignore)
  return promise
}

/** Its fields are private, because a handler that logs its context shows its turn too. */
export class Turn {
  readonly #services: Context.Context<never>
  #controller: AbortController | undefined
  /** What the handler has set off through its context. */
  #running: Set<Fiber.Fiber<unknown, unknown>> | undefined
  #resume: (result: Result) => void = ignore
  /** Tells whoever waits for a stopped handler that it has unwound. */
  #onFinish: () => void = ignore
  #isFinished = false
  #isAborted = false
  #isOver = false
  #isUnwinding = false
  #refused = 0
  #unfinishedOnces = 0

  constructor(services: Context.Context<never>) {
    this.#services = services
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal
  }

  /** Runs the handler. */
  take(handle: () => Awaitable<JsonObject>): Result {
    return Effect.callback((resume) => {
      this.#resume = resume
      const fail = (error: unknown): void => this.#end(Effect.fail(error))
      try {
        const result = handle()
        if (!Predicate.isPromiseLike(result)) return this.#end(Effect.succeed(result))
        // Chained here, because a Worker drops the continuations of a request that has ended, as a cancellation has.
        Promise.resolve(result as PromiseLike<JsonObject>).then((value) => this.#end(Effect.succeed(value)), fail)
        return Effect.suspend(() => this.#unwind())
      } catch (error) {
        return fail(error)
      }
    })
  }

  tell(effect: Effect.Effect<void>): Promise<void> {
    return this.#isAborted || this.#isOver ? Promise.resolve() : this.#run(effect)
  }

  ask<A>(asking: Effect.Effect<A, unknown>): Promise<A> {
    // A promise cannot be stopped halfway, so that work would go unrecorded and run again in the next round.
    return this.#unfinishedOnces > 0 && !this.#isOver
      ? handled(Promise.reject(new TypeError("ask was called while a once was unfinished. Await the once first.")))
      : this.#run(asking)
  }

  once<A>(work: Effect.Effect<A, unknown>): Promise<A> {
    if (this.#isAborted) return this.#run(Effect.interrupt)
    this.#unfinishedOnces++
    const counted = Effect.sync(() => this.#unfinishedOnces--)
    return this.#run(Effect.ensuring(work, counted))
  }

  #run<A>(effect: Effect.Effect<A, unknown>): Promise<A> {
    if (this.#isOver) {
      return ++this.#refused > refusals ? new Promise(() => this.#finish()) : handled(Promise.reject(this.#abort()))
    }
    const child = Effect.runForkWith(this.#services)(effect)
    const running = (this.#running ??= new Set()).add(child)
    child.addObserver(() => running.delete(child))
    return handled(
      outcome(child, () => {
        // Not at once, so that the questions of one `Promise.all` share a round.
        queueMicrotask(() => this.#giveUp())
        return this.#abort()
      })
    )
  }

  /** Returns the reason. */
  #abort(): unknown {
    this.#isAborted = true
    this.#controller ??= new AbortController()
    this.#controller.abort(new DOMException("The handler's turn is over, so its result is not used.", "AbortError"))
    return this.#controller.signal.reason
  }

  #finish(): void {
    this.#isFinished = true
    this.#onFinish()
  }

  #end(result: Result): void {
    this.#finish()
    if (this.#isAborted) return this.#giveUp()
    this.#close()
    this.#resume(result)
  }

  #giveUp(): void {
    this.#isOver = true
    this.#resume(Effect.onInterrupt(Effect.interrupt, () => this.#unwind()))
  }

  #close(): void {
    this.#isOver = true
    this.#running?.forEach((child) => child.interruptUnsafe())
  }

  #unwind(): Effect.Effect<void> {
    if (this.#isUnwinding) return Effect.void
    this.#isUnwinding = true
    this.#close()
    this.#abort()
    const finished = Wait.forFiber((resume) => {
      this.#onFinish = () => resume(Effect.void)
      if (this.#isFinished) this.#onFinish()
    })
    return Effect.asVoid(Effect.timeoutOption(Effect.interruptible(finished), unwindMs))
  }
}
