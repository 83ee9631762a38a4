/** One connection to Redis, for commands and for one channel. It is replaced whenever it breaks or stops answering. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { SessionStore } from "mcp-negotiate"

export interface Options {
  readonly url: string
  readonly timeoutMs: number
  readonly channel: string
  readonly onMessage: (text: string) => void
}

/** Sends a command. While there is no connection it fails at once, so nothing queues up. */
export type Send = (...command: ReadonlyArray<string>) => Effect.Effect<unknown, SessionStore.StoreUnavailable>

/** A replica that only listens would never find out that its connection is dead. */
const pingMs = 5000
const reconnectMs = 250

const unavailable = (why: string): SessionStore.StoreUnavailable =>
  new SessionStore.StoreUnavailable({ message: `Redis is unavailable: ${why}.` })

// An error may quote a command's arguments or the URL, so only its code is repeated: ECONNREFUSED, WRONGPASS, OOM.
const failureOf = (error: unknown): SessionStore.StoreUnavailable => {
  const { code, message } = Predicate.isObject(error) ? error : {}
  return unavailable(
    typeof code === "string" ? code : (/^[A-Z]{3,}\b/.exec(String(message))?.[0] ?? "the connection was lost")
  )
}

/** Returns once connected and subscribed, or found down. It keeps trying until the scope closes. */
export const make: (options: Options) => Effect.Effect<Send, never, Scope.Scope> = Effect.fnUntraced(function* ({
  url,
  timeoutMs,
  channel,
  onMessage
}: Options) {
  // Loaded here, so that programs without Redis start sooner.
  const { createClient } = yield* Effect.promise(() => import("@redis/client"))
  const tried = yield* Deferred.make<void>()
  let send: Send = () => Effect.fail(unavailable("not connected"))
  let down = false

  const connection = Effect.gen(function* () {
    const lost = yield* Deferred.make<never, SessionStore.StoreUnavailable>()
    // `destroy` cannot reach a socket that is still connecting.
    const socket = { reconnectStrategy: false as const, signal: yield* Effect.abortSignal }
    // RESP3 lets a subscribed connection send commands, so a replica that serves sessions also hears the others.
    const client = yield* Effect.acquireRelease(
      Effect.sync(() =>
        createClient({ url, socket, RESP: 3, disableOfflineQueue: true, maintNotifications: "disabled" })
      ),
      (opened) => Effect.sync(() => opened.isOpen && opened.destroy())
    )
    client.on("error", (error) => Deferred.doneUnsafe(lost, Effect.fail(failureOf(error))))
    const promptly = <A>(start: () => Promise<A>): Effect.Effect<A, SessionStore.StoreUnavailable> =>
      Effect.timeoutOrElse(Effect.tryPromise({ try: start, catch: failureOf }), {
        duration: timeoutMs,
        orElse: () =>
          Effect.andThen(Deferred.fail(lost, unavailable(`no answer in ${timeoutMs} ms`)), Deferred.await(lost))
      })
    yield* promptly(() => client.connect())
    yield* promptly(() => client.subscribe(channel, onMessage))
    send = (...command) => promptly(() => client.sendCommand(command))
    if (down) yield* Effect.logInfo("Redis is available again.")
    down = false
    yield* Deferred.succeed(tried, undefined)
    return yield* Effect.raceFirst(Deferred.await(lost), Effect.forever(Effect.delay(send("PING"), pingMs)))
  })

  const onLost = Effect.fnUntraced(function* (error: SessionStore.StoreUnavailable) {
    send = () => Effect.fail(error)
    if (!down) yield* Effect.logWarning(`${error.message} Legacy requests get 503 until it is back.`)
    down = true
    yield* Deferred.succeed(tried, undefined)
    yield* Effect.sleep(reconnectMs)
  })

  yield* Effect.scoped(connection).pipe(
    Effect.catch(onLost),
    Effect.forever,
    Effect.onError((cause) => Deferred.failCause(tried, cause)),
    Effect.forkScoped
  )
  yield* Deferred.await(tried)
  return (...command) => Effect.suspend(() => send(...command))
})
