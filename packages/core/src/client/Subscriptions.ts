/** `client.listen`: one stream of changes, over `subscriptions/listen` or over a legacy session, kept up across reconnects. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Agreed } from "../machines/client/Agreement.ts"
import { backoffMs, type Config, longestBackoff } from "../machines/client/ClientConfig.ts"
import * as Failure from "../machines/client/Failure.ts"
import * as Changes from "../protocol/Changes.ts"
import { fieldsOf, Meta } from "../protocol/Envelope.ts"
import { type ClientError, ProtocolViolation, TimedOut } from "../protocol/Errors.ts"
import { Code, type JsonObject, type Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import { omitWithin } from "../protocol/translate/Edit.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Backlog from "../runtime/Backlog.ts"
import type { Caller } from "./Caller.ts"
import type { Driver } from "./Driver.ts"
import { errorOf } from "./Failures.ts"
import type { Inbox } from "./Inbox.ts"

export interface Options {
  readonly config: Config
  readonly limits: Limits
  readonly driver: Driver
  readonly call: Caller
  readonly closing: Effect.Effect<void>
  readonly inbox: Inbox
  readonly fork: Fork
}

export interface Subscription {
  /** The part of the filter that the server has taken on. */
  readonly honoured: Changes.Filter
  readonly changes: Stream.Stream<Notification, ClientError>
}

/** `params` holds what else a modern server is to be sent with the filter. */
export type Listen = (
  filter: Changes.Filter,
  params?: JsonObject
) => Effect.Effect<Subscription, ClientError, Scope.Scope>

interface Subscriber {
  readonly filter: Changes.Filter
  readonly params: JsonObject | undefined
  readonly deliver: (notification: Notification) => Effect.Effect<void>
  readonly subscribed: (honoured: Changes.Filter) => Effect.Effect<void>
  readonly ready: Deferred.Deferred<Changes.Filter, ClientError>
}

/** Only a subscription that lasts this long resets the backoff, or a server that ends each one would be hammered. */
const steadyMs = 5000

/** Whether a later attempt may go better. -32603 is how a server that is shutting down refuses. */
const isPassing = (error: ClientError): boolean =>
  ["ConnectionFailed", "OutcomeUnknown", "TimedOut"].includes(error._tag) ||
  (error._tag === "RpcError" && error.code === Code.InternalError)

/** The subscription's id belongs to one era and one connection, so the user does not see it. */
const untagged = ({ jsonrpc, method, params }: Notification): Notification => {
  const left = omitWithin(params ?? {}, "_meta", [Meta.subscriptionId])
  return Object.keys(left).length === 0 ? { jsonrpc, method } : { jsonrpc, method, params: left }
}

export const make = ({ config, limits, driver, call, closing, inbox, fork }: Options): Listen => {
  const wanted = new Set<Changes.Filter>()
  const described = call({ wish: { described: true } })

  const modern = Effect.fnUntraced(function* ({ filter, params, deliver, subscribed, ready }: Subscriber) {
    let current: unknown
    yield* Effect.addFinalizer(() => Effect.sync(() => inbox.subscriptions.delete(current)))
    const { result, agreed } = yield* call({
      wish: { method: "subscriptions/listen", needs: "listen" },
      params: { ...params, notifications: filter },
      onId: (id) => {
        inbox.subscriptions.delete(current)
        inbox.subscriptions.set((current = id), (notification) =>
          notification.method === "notifications/subscriptions/acknowledged"
            ? subscribed(fieldsOf(notification.params?.notifications))
            : deliver(untagged(notification))
        )
      }
    })
    if (result === undefined || Deferred.isDoneUnsafe(ready)) return
    const message =
      "The server ended subscriptions/listen without acknowledging it. Check that it supports subscriptions."
    return yield* new ProtocolViolation({ message, trace: agreed.trace })
  }, Effect.scoped)

  const legacy = Effect.fnUntraced(function* (agreed: Agreed, { filter, deliver, subscribed }: Subscriber) {
    const lease = driver.leaseOf(agreed)
    const take = (notification: Notification): Effect.Effect<void> | undefined =>
      Changes.matches(filter, notification, true) ? deliver(notification) : undefined
    const tell = (method: string, uri: string): Effect.Effect<unknown, ClientError> =>
      call({ wish: { method, within: agreed.id }, params: { uri } })
    const honoured = Changes.honoured({ ...filter, taskIds: undefined }, fieldsOf(agreed.description?.capabilities))
    const uris = honoured.resourceSubscriptions ?? []
    inbox.filters.add(take)
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        inbox.filters.delete(take)
        if (Deferred.isDoneUnsafe(lease.ended)) return
        // A session has one subscription for each URI, however many listeners share it.
        const isShared = (uri: string): boolean =>
          [...wanted].some((other) => other.resourceSubscriptions?.includes(uri))
        for (const uri of uris) if (!isShared(uri)) fork(tell("resources/unsubscribe", uri))
      })
    )
    yield* lease.standBy
    for (const uri of uris) yield* tell("resources/subscribe", uri)
    if (!Deferred.isDoneUnsafe(lease.ended)) yield* subscribed(honoured)
    yield* Deferred.await(lease.ended)
  }, Effect.scoped)

  return Effect.fnUntraced(function* (asked, params) {
    const filter = { ...asked }
    const backlog = yield* Backlog.make<Notification, ClientError>(limits, (it) => JSON.stringify(it).length)
    const ready = yield* Deferred.make<Changes.Filter, ClientError>()
    let failures = 0
    let since = Infinity
    const subscriber: Subscriber = {
      filter,
      params,
      deliver: backlog.offer,
      ready,
      subscribed: (honoured) =>
        Effect.map(Clock.currentTimeMillis, (now) => {
          since = now
          Deferred.doneUnsafe(ready, Effect.succeed(honoured))
        })
    }
    const pause = Effect.flatMap(Clock.currentTimeMillis, (now) => {
      if (now - since >= steadyMs) failures = 0
      since = Infinity
      return Effect.sleep(backoffMs(Math.min(failures++, longestBackoff), undefined))
    })
    const keepUp = Effect.gen(function* () {
      const { agreed } = yield* described
      yield* agreed.terms.revision.features.listen ? modern(subscriber) : legacy(agreed, subscriber)
    }).pipe(
      Effect.catchIf(
        (error) => Deferred.isDoneUnsafe(ready) && isPassing(error) && driver.state().over === null,
        () => Effect.void
      ),
      Effect.andThen(pause),
      Effect.forever,
      Effect.raceFirst(Effect.flatMap(closing, () => Effect.fail(errorOf(Failure.closed, [])))),
      Effect.catch((error) => Effect.map(Deferred.fail(ready, error), () => backlog.end(Cause.fail(error))))
    )
    const { agreed } = yield* described
    wanted.add(filter)
    yield* Effect.forkScoped(keepUp, { startImmediately: true })
    yield* Effect.addFinalizer(() => Effect.sync(() => wanted.delete(filter)))
    const message = `The server did not acknowledge the subscription within ${config.deadlineMs / 1000} s.`
    const honoured = yield* Effect.timeoutOrElse(Deferred.await(ready), {
      duration: config.deadlineMs,
      orElse: () => Effect.fail(new TimedOut({ message, trace: agreed.trace }))
    })
    return { honoured, changes: backlog.stream }
  })
}
