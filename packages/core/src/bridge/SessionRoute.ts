/** A legacy session has a connection to itself, so whatever the server says on it is for that session. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import type { Observer } from "../protocol/Activity.ts"
import * as Changes from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Between from "../protocol/translate/Between.ts"
import type { Send, Session } from "../server/Backend.ts"
import { type Call, relay } from "./Call.ts"
import type { Ground, Route } from "./Route.ts"

const everyList = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }

/** A server that is slow to acknowledge the subscription to its lists must not hold up the handshake. */
const acknowledgementMs = 1000

export const make = (
  { sender: { peer }, scope, fork, connect }: Ground,
  session: Session,
  observer?: Observer
): Route => {
  /** Until the client has said more than `initialize`, it may not have read the answer. */
  const ready = Latch.makeUnsafe()
  const called = Latch.makeUnsafe()
  const subscriptions = new Map<unknown, Scope.Closeable>()

  /** A client need not keep a stream of its own open, so the reply to any of its calls serves too. */
  const carrier = (): Call | undefined => [...upstream.calls].findLast(({ job }) => job.send)

  const anyStream: Effect.Effect<Send> = Effect.suspend(() => {
    const send = carrier()?.job.send
    if (send !== undefined) return Effect.succeed(send)
    return Effect.raceFirst(session.stream, Effect.andThen(called.await, anyStream))
  })

  const upstream = connect({
    info: peer.clientInfo,
    capabilities: peer.capabilities,
    ask: (question, call) =>
      session.ask(
        question,
        (text) => call?.job.send?.(text) ?? Effect.flatMap(Effect.andThen(ready.await, anyStream), (send) => send(text))
      ),
    tell: (notification) => {
      const call = carrier()
      return call === undefined ? session.tell(notification) : relay(call, notification)
    }
  })

  const watchingLists = fork(Scope.provide(upstream.watch(everyList, session.tell), scope))

  const unsubscribe = (uri: unknown): Effect.Effect<JsonObject> =>
    Effect.suspend(() => {
      const own = subscriptions.get(uri)
      subscriptions.delete(uri)
      return Effect.as(own === undefined ? Effect.void : Scope.close(own, Exit.void), {})
    })

  const subscribe = (uri: string): Effect.Effect<JsonObject, RpcError> => {
    if (subscriptions.has(uri)) return Effect.succeed({})
    const own = Scope.forkUnsafe(scope)
    subscriptions.set(uri, own)
    const watched = Scope.provide(upstream.watch({ resourceSubscriptions: [uri] }, session.tell), own)
    return Effect.onError(Effect.as(watched, {}), () => unsubscribe(uri))
  }

  const call: Route["call"] = (job, params) => {
    ready.openUnsafe()
    const forward = Effect.andThen(called.release, upstream.forward({ job }, params))
    const { method } = job.request
    if (method === "resources/unsubscribe") return unsubscribe(params.uri)
    if (method !== "resources/subscribe") return forward
    const wanted = { resourceSubscriptions: [String(params.uri)] }
    // A server that offers no subscriptions says so in its own words.
    return Effect.flatMap(upstream.described, ({ description, pair }) =>
      Changes.honoured(wanted, Between.capabilities(description, pair)).resourceSubscriptions
        ? subscribe(String(params.uri))
        : forward
    )
  }

  const report = (outcome: "opened" | "closed"): Effect.Effect<void> =>
    Effect.sync(() =>
      observer?.({
        event: "session",
        client: peer.clientInfo?.name ?? null,
        version: peer.version,
        serverVersion: upstream.revision()?.version ?? null,
        outcome
      })
    )

  const begin = Effect.andThen(
    Effect.timeoutOption(Fiber.await(watchingLists), acknowledgementMs),
    Scope.provide(
      Effect.acquireRelease(report("opened"), () => report("closed")),
      scope
    )
  )

  return {
    first: () => upstream,
    describe: () => Effect.tap(upstream.described, begin),
    call,
    notify: (notification) =>
      notification.method === "notifications/initialized" ? Effect.asVoid(ready.open) : upstream.notify(notification),
    watch: upstream.watch,
    isAwaited: session.isListening
  }
}
