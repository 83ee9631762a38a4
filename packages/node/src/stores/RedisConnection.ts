/**
 * One connection to Redis, for commands and for one channel. It is replaced whenever it breaks, stops answering or
 * leads to a demoted server. No command is ever sent again.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { Log, SessionStore } from "mcp-negotiate"
import { isIP } from "node:net"
import * as RedisRole from "./RedisRole.ts"

export interface Options {
  readonly url: string
  readonly timeoutMs: number
  readonly channel: string
  /** A key that the user may write, and that never exists. */
  readonly absentKey: string
  readonly onMessage: (message: Buffer) => void
}

/** Sends a command. While there is no connection it fails at once, so nothing queues up. */
export type Send = (...command: ReadonlyArray<string>) => Effect.Effect<unknown, SessionStore.StoreUnavailable>

/** A replica that only listens would never find out that its connection is dead, or its Redis demoted. */
const pingMs = 5000
/** A demoted Redis accepts `PUBLISH` and tells no primary, so a replica that publishes checks this often. */
const publishingPingMs = 250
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

/** Node sends no server name unless it is given one. TLS allows neither an address nor a final dot in it. */
const serverNameOf = (url: string): { readonly tls: true; readonly servername: string } | undefined => {
  const { protocol, hostname } = new URL(url)
  const servername = hostname.replace(/^\[|\]$|\.$/g, "")
  return protocol === "rediss:" && isIP(servername) === 0 ? { tls: true, servername } : undefined
}

/** Returns once connected and subscribed, or found down. It keeps trying until the scope closes. */
export const make: (options: Options) => Effect.Effect<Send, never, Scope.Scope> = Effect.fnUntraced(function* ({
  url,
  timeoutMs,
  channel,
  absentKey,
  onMessage
}: Options) {
  // Loaded here, so that programs without Redis start sooner.
  const { createClient } = yield* Effect.promise(() => import("@redis/client"))
  const tried = yield* Deferred.make<void>()
  const published = yield* Latch.make()
  let send: Send = () => Effect.fail(unavailable("not connected"))
  let down = false

  const connection = Effect.gen(function* () {
    const lost = yield* Deferred.make<never, SessionStore.StoreUnavailable>()
    // `destroy` cannot reach a socket that is still connecting.
    const socket = { reconnectStrategy: false as const, signal: yield* Effect.abortSignal, ...serverNameOf(url) }
    // RESP3 lets a subscribed connection send commands, so a replica that serves sessions also hears the others.
    const client = yield* Effect.acquireRelease(
      Effect.sync(() =>
        createClient({ url, socket, RESP: 3, disableOfflineQueue: true, maintNotifications: "disabled" })
      ),
      (opened) => Effect.sync(() => opened.isOpen && opened.destroy())
    )
    client.on("error", (error) => Deferred.doneUnsafe(lost, Effect.fail(failureOf(error))))
    const lose = (why: string): Effect.Effect<never, SessionStore.StoreUnavailable> =>
      Effect.andThen(Deferred.fail(lost, unavailable(why)), Deferred.await(lost))
    const promptly = <A>(start: () => Promise<A>): Effect.Effect<A, SessionStore.StoreUnavailable> =>
      Effect.tryPromise({ try: start, catch: (error) => error }).pipe(
        Effect.catch((error) => (RedisRole.isReadOnly(error) ? lose("READONLY") : Effect.fail(failureOf(error)))),
        Effect.timeoutOrElse({ duration: timeoutMs, orElse: () => lose(`no answer in ${timeoutMs} ms`) })
      )
    const checkRole = Effect.flatMap(
      promptly(() => RedisRole.isDemoted((command) => client.sendCommand(command), absentKey)),
      (demoted) => (demoted ? lose("READONLY") : Effect.void)
    )
    const watch = Effect.gen(function* () {
      yield* Effect.sleep(publishingPingMs)
      const idle = Option.isNone(yield* Effect.timeoutOption(published.await, pingMs - publishingPingMs))
      yield* published.close
      if (idle) yield* send("PING")
      yield* checkRole
    })
    yield* promptly(() => client.connect())
    // The name may lead to the old primary for a while yet.
    yield* checkRole
    yield* promptly(() => client.subscribe(channel, onMessage, true))
    send = (...command) => promptly(() => client.sendCommand(command))
    if (down) yield* Effect.logInfo("Redis is available again.")
    down = false
    yield* Deferred.succeed(tried, undefined)
    return yield* Effect.raceFirst(Deferred.await(lost), Effect.forever(watch))
  })

  const onLost = Effect.fnUntraced(function* (error: SessionStore.StoreUnavailable) {
    send = () => Effect.fail(error)
    const missed = (yield* Deferred.isDone(tried)) ? " Messages between replicas are lost meanwhile." : ""
    if (!down) yield* Log.warning(`${error.message} Legacy requests get 503 until it is back.${missed}`)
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
  return (...command) =>
    Effect.suspend(() => {
      if (command[0] === "PUBLISH") published.openUnsafe()
      return send(...command)
    })
})
