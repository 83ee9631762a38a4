/** One connection from the bridge to its server. It takes off what belongs to one hop, and passes on the rest. */
import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Filter } from "../protocol/Changes.ts"
import { isLogLevel, type LogLevel, logLevels, Meta, metaOf, withMeta } from "../protocol/Envelope.ts"
import { type ClientError, RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject, type Notification } from "../protocol/JsonRpc.ts"
import * as Revision from "../protocol/Revision.ts"
import { omit } from "../protocol/translate/Edit.ts"
import type * as Background from "../runtime/Background.ts"
import type { Answers, Client, Verdict } from "../client/Api.ts"
import type { RequestContext, Sender } from "../server/RequestContext.ts"

/** A client's request on its way through. */
export interface Call {
  /** The latest round's. */
  context: RequestContext
  /** Takes the questions that are known to belong to this call. */
  readonly answers?: Answers | undefined
  /** Set when its client has stopped reading, so that it holds up a shared connection only once. */
  stalled?: boolean
}

export interface Upstream {
  readonly verdict: Effect.Effect<Verdict, RpcError>
  readonly forward: (call: Call, params: JsonObject) => Effect.Effect<JsonObject, RpcError>
  readonly notify: (notification: Notification) => Effect.Effect<void, RpcError>
  /** One round trip, whatever its outcome. */
  readonly ping: Effect.Effect<void>
  /** Passes changes on until the scope, or the connection, closes. Returns once subscribed. */
  readonly watch: (filter: Filter, tell: Tell) => Effect.Effect<void, RpcError, Scope.Scope>
  readonly calls: ReadonlySet<Call>
  /** How long ago a call last ended without the server's answer. The server may still be working on that one. */
  readonly abandonedMsAgo: () => number | undefined
  readonly close: Effect.Effect<void>
}

export type Tell = (notification: Notification) => Effect.Effect<void>

export const failure = (message: string): RpcError => new RpcError({ code: Code.InternalError, message })

const closed = failure("The bridge closed its connection to the server. A call that was in flight may have run.")

const hopKeys = [...Object.values(Meta), "progressToken"]

const bare = (body: JsonObject): JsonObject => {
  if (body._meta === undefined) return body
  const { _meta: _all, ...rest } = body
  const _meta = omit(metaOf(body), hopKeys)
  return Object.keys(_meta).length === 0 ? rest : { ...rest, _meta }
}

/** How long a client that is not reading may hold up the connection. */
const graceMs = 5000

const relistenMs = 30_000

const unlessStalled = (call: Call, sent: Effect.Effect<void>): Effect.Effect<void> =>
  call.stalled
    ? Effect.void
    : Effect.timeoutOrElse(sent, { duration: graceMs, orElse: () => Effect.sync(() => void (call.stalled = true)) })

/** Sends a notification from the server in the reply to a call. */
export const relay = (call: Call, { method, params = {} }: Notification): Effect.Effect<void> => {
  const { logLevel } = call.context
  const unwanted = method === "notifications/message" && !(isLogLevel(params.level) && covers(logLevel, params.level))
  // Progress that has come this far names no call of ours any more.
  if (unwanted || method === "notifications/progress") return Effect.void
  return unlessStalled(call, call.context.notify(method, bare(params)))
}

const covers = (wanted: LogLevel | undefined, level: LogLevel): boolean =>
  wanted !== undefined && logLevels.indexOf(wanted) <= logLevels.indexOf(level)

/** Where a connection lives. */
export interface Place {
  /** The connection takes it as its own. */
  readonly scope: Scope.Closeable
  readonly fork: Background.Fork
  readonly clock: Clock.Clock
  /** The bound on one call. */
  readonly timeout: Duration.Input
  /** Those of the clients that it is for. */
  readonly sender: Sender
}

/** Returns at once. `connect` runs in the background. */
export const make = (
  connect: Effect.Effect<Client, never, Scope.Scope>,
  { scope, fork, clock, timeout, sender }: Place
): Upstream => {
  const client = Fiber.join(fork(Scope.provide(connect, scope)))
  const calls = new Set<Call>()
  let abandonedAt: number | undefined
  let level: LogLevel | undefined

  const passedOn = <A, R>(effect: Effect.Effect<A, ClientError, R>): Effect.Effect<A, RpcError, R> =>
    Effect.catch(effect, (error) => {
      if (error._tag === "RpcError") return Effect.fail(error)
      if (scope.state._tag === "Closed") return Effect.fail(closed)
      // The lines after the first are the server's stderr, which may tell of its secrets or of other clients.
      const told = sender.connection === undefined ? error.message.replace(/\n.*/s, "") : error.message
      const logged = Effect.logWarning(error.message.replaceAll(/\p{Cc}+/gu, " "))
      return Effect.andThen(logged, Effect.fail(failure(`Behind the bridge: ${told}`)))
    })

  const request = Effect.fnUntraced(function* (call: Call, params: JsonObject) {
    const { method, logLevel, era } = call.context
    const server = yield* client
    const verdict = yield* server.discover
    // A legacy server has one level for all who share it, so it is set to the lowest that any has asked for.
    if (era === "modern" && verdict.era === "legacy" && logLevel !== undefined && !covers(level, logLevel)) {
      if (verdict.capabilities?.logging !== undefined)
        yield* Effect.ignore(server.request("logging/setLevel", { level: logLevel }))
      level = logLevel
    }
    const logged = verdict.era === "modern" && logLevel !== undefined
    const result = yield* server.request(
      method,
      logged ? withMeta(bare(params), { [Meta.logLevel]: logLevel }) : bare(params),
      {
        timeout,
        answers: call.answers,
        onNotification: (notification) => relay(call, notification),
        onProgress:
          metaOf(params).progressToken === undefined
            ? undefined
            : (progress) => unlessStalled(call, call.context.progress(progress as { progress: number }))
      }
    )
    const { serverInfo } = verdict
    return era === "modern" && serverInfo !== undefined ? withMeta(result, { [Meta.serverInfo]: serverInfo }) : result
  })

  return {
    calls,
    verdict: passedOn(Effect.flatMap(client, ({ discover }) => discover)),
    abandonedMsAgo: () => (abandonedAt === undefined ? undefined : clock.currentTimeMillisUnsafe() - abandonedAt),
    ping: Effect.ignore(Effect.flatMap(client, (server) => server.request("ping", undefined, { timeout: graceMs }))),
    close: Scope.close(scope, Exit.void),

    forward: (call, params) =>
      Effect.acquireUseRelease(
        Effect.sync(() => calls.add(call)),
        () => request(call, params),
        (_, exit) =>
          Effect.sync(() => {
            const answered = Exit.isSuccess(exit) || Cause.squash(exit.cause) instanceof RpcError
            if (!answered) abandonedAt = clock.currentTimeMillisUnsafe()
            calls.delete(call)
          })
      ).pipe(passedOn),

    notify: Effect.fnUntraced(function* ({ method, params }) {
      const server = yield* client
      const { version } = yield* server.discover
      if (method === "notifications/roots/list_changed" && !Revision.find(version)?.features.rootsChanged) return
      yield* server.notify(method, params && bare(params))
    }, passedOn),

    watch: Effect.fnUntraced(function* (filter, tell) {
      if (Object.keys(filter).length === 0) return
      const watching = yield* Effect.acquireRelease(Scope.fork(scope), (own) => Scope.close(own, Exit.void))
      const listen = (yield* client).listen(filter)
      const changes = yield* Scope.provide(listen, watching)
      // Our client gives up when it is refused. Whoever is watching would never know, so the bridge keeps asking.
      const again = Effect.scoped(Effect.flatMap(listen, Stream.runForEach(tell)))
      const retrying = Effect.forever(Effect.delay(Effect.ignore(again), relistenMs))
      const passing = Effect.catch(passedOn(Stream.runForEach(changes, tell)), () => retrying)
      yield* Effect.forkIn(passing, watching)
    }, passedOn)
  }
}
