/** A legacy session has a connection to itself, so whatever the server says on it is for that session. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Changes from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import type { Answers } from "../client/Api.ts"
import type { Send } from "../server/RequestContext.ts"
import type { Ground, Route } from "./Route.ts"
import * as Upstream from "./Upstream.ts"

const everyList = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }

/** A server that is slow to acknowledge the subscription to its lists must not hold up the handshake. */
const acknowledgementMs = 1000

export const make = ({ state, sender: { peer, revision }, scope, fork, connect }: Ground, session: string): Route => {
  /** Until the client has said more than `initialize`, it may not have read the answer. */
  const ready = Latch.makeUnsafe()
  const called = Latch.makeUnsafe()
  const subscriptions = new Map<unknown, Scope.Closeable>()

  const publish: Upstream.Tell = (notification) =>
    Effect.ignore(state.signal({ _tag: "Publish", notification, session }))

  /** A client need not keep a stream of its own open, so the reply to any of its calls serves too. */
  const carrier = (): Upstream.Call | undefined => [...upstream.calls].findLast(({ context }) => context.send)

  const anyStream: Effect.Effect<Send> = Effect.suspend(() => {
    const send = carrier()?.context.send
    if (send !== undefined) return Effect.succeed(send)
    const standing = Effect.map(state.subscribers.reach(session), ({ send }) => send)
    return Effect.raceFirst(standing, Effect.andThen(called.await, anyStream))
  })

  const answersOn = (own: Send | undefined): Answers => ({
    "*": (params, method) => {
      const send: Send = (text) =>
        own?.(text) ?? Effect.flatMap(Effect.andThen(ready.await, anyStream), (found) => found(text))
      const asked = state.questions.ask(session, { method, params: Translate.params(method, params, revision) }, send)
      return Effect.map(asked, (answer) => Translate.lift({ method, params }, answer, revision))
    }
  })

  const upstream = connect({
    info: peer.clientInfo,
    capabilities: peer.capabilities,
    answers: answersOn(undefined),
    onNotification: (notification) => {
      const call = carrier()
      if (call !== undefined) return Upstream.relay(call, notification)
      return notification.method === "notifications/progress" ? Effect.void : publish(notification)
    }
  })

  const watchingLists = fork(
    Effect.flatMap(upstream.verdict, ({ capabilities = {} }) =>
      Scope.provide(upstream.watch(Changes.honoured(everyList, capabilities), publish), scope)
    )
  )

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
    const watched = Scope.provide(upstream.watch({ resourceSubscriptions: [uri] }, publish), own)
    return Effect.onError(Effect.as(watched, {}), () => unsubscribe(uri))
  }

  const call: Route["call"] = (params, context) => {
    ready.openUnsafe()
    const forward = Effect.andThen(
      called.release,
      upstream.forward({ context, answers: answersOn(context.send) }, params)
    )
    if (context.method === "resources/unsubscribe") return unsubscribe(params.uri)
    if (context.method !== "resources/subscribe") return forward
    const wanted = { resourceSubscriptions: [String(params.uri)] }
    // A server that offers no subscriptions says so in its own words.
    return Effect.flatMap(upstream.verdict, ({ capabilities = {} }) =>
      Changes.honoured(wanted, capabilities).resourceSubscriptions ? subscribe(String(params.uri)) : forward
    )
  }

  return {
    verdict: Effect.tap(upstream.verdict, () => Effect.timeoutOption(Fiber.await(watchingLists), acknowledgementMs)),
    call,
    notify: (notification) =>
      notification.method === "notifications/initialized" ? Effect.asVoid(ready.open) : upstream.notify(notification),
    watch: upstream.watch,
    isAwaited: () => state.subscribers.at(session) !== undefined
  }
}
