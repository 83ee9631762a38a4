/**
 * An async function as a handler.
 *
 * A handler is stopped by interruption: when its request is cancelled, and when `ask` must wait for a modern client's
 * next round. An async function cannot be interrupted, so its signal is aborted and what it awaits from its context
 * rejects. That runs its `finally` blocks. Whatever it returns or throws from then on is dropped.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { LogLevel } from "../protocol/Envelope.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type * as Server from "../server/Server.ts"
import { attempt, type Awaitable, outcome } from "./Crossing.ts"

/** What a handler knows about its request and can do for it. Everything here works in both eras. */
export interface Context extends Server.Peer, Pick<Server.Context, "method" | "headers" | "extensions" | "logLevel"> {
  /** Aborted when the request is cancelled, and when `ask` stops the handler. */
  readonly signal: AbortSignal
  /** Reports progress, if the client asked for it. */
  readonly progress: (progress: Parameters<Server.Context["progress"]>[0]) => Promise<void>
  /** Sends a log notification, if the client wants that level. */
  readonly log: (level: LogLevel, data: unknown, logger?: string) => Promise<void>
  /** Sends any other notification that belongs to this request. */
  readonly notify: (method: string, params?: JsonObject) => Promise<void>
  /** Throws -32021 unless the client has declared these capabilities. */
  readonly require: (capabilities: JsonObject) => void
  /**
   * Asks the client, and returns its answers under the same keys. For a modern client the handler stops here and runs
   * again from its start when the answers arrive, so wrap earlier effects in `once`. A changed question is asked again.
   */
  readonly ask: <Key extends string>(
    questions: Readonly<Record<Key, Server.Question>>
  ) => Promise<Record<Key, JsonObject>>
  /** Runs a function in the first round of a call, and returns its JSON result in the later ones. Await it before `ask`. */
  readonly once: <A>(key: string, run: () => Awaitable<A>) => Promise<A>
}

/** Returns a result in the newest revision's shape. A thrown `RpcError` is sent as it is; anything else is -32603. */
export type Handler = (params: JsonObject, context: Context) => Awaitable<JsonObject>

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

export const make =
  (handler: Handler): Server.Handler =>
  (params, context) =>
    Effect.withFiber((fiber) => {
      const fork = Effect.runForkWith(fiber.context)
      const controller = new AbortController()
      const running = new Set<Fiber.Fiber<unknown, unknown>>()
      const finished = Deferred.makeUnsafe<void>()
      const finish = (): void => void Deferred.doneUnsafe(finished, Effect.void)
      // A signal is costly to make, and is made only when it is asked for.
      let aborted = false
      let over = false
      let refused = 0
      let unfinishedOnces = 0
      let giveUp = ignore

      const reason = (): unknown => {
        aborted = true
        controller.abort(new DOMException("The handler's turn is over, so its result is not used.", "AbortError"))
        return controller.signal.reason
      }

      const run = <A>(effect: Effect.Effect<A, unknown>): Promise<A> => {
        if (over) return ++refused > refusals ? new Promise(finish) : handled(Promise.reject(reason()))
        const child = fork(effect)
        running.add(child)
        child.addObserver(() => running.delete(child))
        return handled(
          outcome(child, () => {
            // Not at once, so that the questions of one `Promise.all` share a round.
            queueMicrotask(() => giveUp())
            return reason()
          })
        )
      }

      const tell = (effect: Effect.Effect<void>): Promise<void> => (aborted || over ? Promise.resolve() : run(effect))

      const promised: Context = {
        era: context.era,
        version: context.version,
        capabilities: context.capabilities,
        clientInfo: context.clientInfo,
        caller: context.caller,
        claims: context.claims,
        session: context.session,
        method: context.method,
        logLevel: context.logLevel,
        get extensions() {
          return context.extensions
        },
        get signal() {
          return controller.signal
        },
        progress: (progress) => tell(context.progress(progress)),
        log: (level, data, logger) => tell(context.log(level, data, logger)),
        notify: (method, body) => tell(context.notify(method, body)),
        require: (capabilities) => Effect.runSync(context.require(capabilities)),
        ask: (questions) =>
          // A promise cannot be stopped halfway, so that work would go unrecorded and run again in the next round.
          unfinishedOnces > 0 && !over
            ? handled(
                Promise.reject(new TypeError("ask was called while a once was unfinished. Await the once first."))
              )
            : run(context.ask(questions)),
        once: (key, work) => {
          if (aborted) return run(Effect.interrupt)
          unfinishedOnces++
          const counted = Effect.sync(() => unfinishedOnces--)
          return run(Effect.ensuring(context.once(key, attempt(work)), counted))
        }
      }

      // They hold credentials, so a handler that logs its context must not show them.
      if (context.headers !== undefined) Object.defineProperty(promised, "headers", { value: context.headers })

      const result = (async () => handler(params, promised))()
      // Chained here, because a Worker drops the continuations of a request that has ended, as a cancellation has.
      result.then(finish, finish)

      const turn = Effect.callback<JsonObject, unknown>((resume) => {
        giveUp = () => {
          over = true
          resume(Effect.interrupt)
        }
        const end = (exit: Effect.Effect<JsonObject, unknown>): void => resume(aborted ? Effect.interrupt : exit)
        result.then(
          (value) => end(Effect.succeed(value)),
          (error: unknown) => end(Effect.fail(error))
        )
      })
      const unwound = Effect.suspend(() => {
        reason()
        return Effect.timeoutOption(Effect.interruptible(Deferred.await(finished)), unwindMs)
      })
      const release = Effect.sync(() => {
        over = true
        for (const child of running) child.interruptUnsafe()
      })
      return Effect.onInterrupt(Effect.ensuring(turn, release), () => unwound)
    })
