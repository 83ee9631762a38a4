/** `Client`, with promises for effects, async iterators for streams, and `AbortSignal` for interruption. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { ConnectionFailed, OutcomeUnknown } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { ProgressNotificationParams } from "../protocol/shapes/Notifications.ts"
import type { Lists, Requests } from "../protocol/shapes/Requests.ts"
import type { Custom, ListMethod, Sent } from "../protocol/shapes/Signatures.ts"
import * as Background from "../runtime/Background.ts"
import * as EffectClient from "../client/Client.ts"
import * as Typed from "../client/Typed.ts"
import { Transport } from "../services/Transport.ts"
import * as HttpTransport from "../transports/HttpTransport.ts"
import type { HeadersFunction } from "../transports/Keeper.ts"
import { attempt, type Awaitable, loggingToStderr, outcome } from "./Crossing.ts"

interface Abortable {
  /** Aborting it rejects with its reason. */
  readonly signal?: AbortSignal | undefined
}

/** Answers to a server's questions by method, for both eras. `signal` is aborted when an answer is no longer wanted. */
export type Answers = Readonly<
  Record<
    string,
    (params: JsonObject, context: { readonly method: string; readonly signal: AbortSignal }) => Awaitable<JsonObject>
  >
>

/** How a client negotiates and what it offers. `signal` bounds only the connecting. */
export interface ClientOptions<Given = Headers>
  extends Omit<EffectClient.Options, "answers" | "onNotification">, Abortable {
  /** Answers to the server's questions, by method. */
  readonly answers?: Answers | undefined
  /** Gets the notifications that no request or subscription takes, in order with results. It holds up the connection. */
  readonly onNotification?: ((notification: Notification) => unknown) | undefined
  /** Sent with every request to a URL. A function is asked at the start, and again after each 401. */
  readonly headers?: Given | undefined
  /** Services to run with, such as a `VerdictStore` or a tracer. */
  readonly layer?: Layer.Layer<never, unknown> | undefined
}

/** Settings for one request. Its callbacks hold up the connection, so they must not wait for another request. */
export interface RequestOptions extends Abortable {
  /** Replaces the client's `timeout`. */
  readonly timeout?: Duration.Input | undefined
  /** Asks for progress, and gets the params of each progress notification. */
  readonly onProgress?: ((progress: JsonObject) => unknown) | undefined
  /** Gets the other notifications, such as logs, that HTTP delivers with this request. */
  readonly onNotification?: ((notification: Notification) => unknown) | undefined
  /** Replaces the client's `answers` for the questions that are known to belong to this request. */
  readonly answers?: Answers | undefined
}

/** Notifications in order. Leaving the loop, disposing of it or closing the client ends it. */
export interface Notifications extends AsyncIterableIterator<Notification>, AsyncDisposable {}

/** A connection to one server, of either era. Its promises reject with a `ClientError`. */
export interface Client extends AsyncDisposable {
  /** The revision that is agreed, and why. */
  readonly verdict: () => Promise<EffectClient.Verdict>
  /** A verdict with the server's own description of itself: probes if the current one lacks it. */
  readonly discover: () => Promise<EffectClient.Verdict>
  /** Sends a request, at most once, and returns its result. Aborting it cancels the request. */
  readonly request: (method: string, params?: JsonObject, options?: RequestOptions) => Promise<JsonObject>
  /** Sends a notification, unless the agreed revision does not have it. */
  readonly notify: (method: string, params?: JsonObject) => Promise<void>
  /** Every notification from now on, except progress and the changes that `listen` delivers. */
  readonly notifications: (options?: Abortable) => Promise<Notifications>
  /** Subscribes to changes. Resolves once subscribed, and resubscribes after a reconnect. */
  readonly listen: (filter: EffectClient.Filter, options?: Abortable) => Promise<Notifications>
  /** Disconnects, and resolves when the server's process, if there is one, is gone. */
  readonly close: () => Promise<void>
}

/** Settings for one typed call. */
export interface CallOptions extends Omit<RequestOptions, "onProgress"> {
  /** Asks for progress, and gets the params of each progress notification. */
  readonly onProgress?: ((progress: ProgressNotificationParams) => unknown) | undefined
}

/** Settings for a list. Those of a call apply to each page. */
export interface ListOptions extends CallOptions, Pick<Typed.ListOptions, "maxPages"> {}

/** A client that also knows the types of the standard methods. */
export interface TypedClient extends Client {
  /** Asks for one page of a list. */
  call<M extends ListMethod>(
    this: void,
    method: M,
    params?: Sent<M, object>,
    options?: CallOptions
  ): Promise<Requests[M]["result"]>
  /** Sends a request of any method that is not standard, with any object as its params. */
  call<M extends string>(
    this: void,
    method: Custom<M, Requests>,
    params?: object,
    options?: CallOptions
  ): Promise<JsonObject>
  /** As `request`, with the types of a standard method. A result without its payload is a `ProtocolViolation`. */
  call<M extends keyof Requests, Arguments extends object>(
    this: void,
    method: M,
    params: Sent<M, Arguments>,
    options?: CallOptions
  ): Promise<Requests[M]["result"]>
  /** The items of every page of a list. A page is asked for when the one before it has been taken. */
  readonly list: <Kind extends keyof Lists>(kind: Kind, options?: ListOptions) => AsyncIterable<Lists[Kind]>
}

const closed = (): ConnectionFailed => new ConnectionFailed({ message: "The client has been closed.", trace: [] })

const answersOf = (answers: Answers | undefined): EffectClient.Answers | undefined =>
  answers &&
  Record.map(
    answers,
    (answer) => (params: JsonObject, method: string) => attempt((signal) => answer(params, { method, signal }))
  )

const callbackOf = <A>(callback: ((value: A) => unknown) | undefined) =>
  callback && ((value: A): Effect.Effect<void> => Effect.asVoid(Effect.orDie(attempt(() => callback(value)))))

const optionsOf = ({ timeout, onProgress, onNotification, answers }: RequestOptions): EffectClient.RequestOptions => ({
  timeout,
  onProgress: callbackOf(onProgress),
  onNotification: callbackOf(onNotification),
  answers: answersOf(answers)
})

/** The value of the fiber that `start` gives, which `signal` interrupts. */
const abortable = <A>(
  start: () => Fiber.Fiber<A, unknown>,
  signal: AbortSignal | undefined,
  whyInterrupted: () => unknown = closed
): Promise<A> => {
  if (signal === undefined) return outcome(start(), whyInterrupted)
  if (signal.aborted) return Promise.reject(signal.reason)
  const fiber = start()
  const interrupt = (): void => fiber.interruptUnsafe()
  if (signal.aborted) interrupt()
  signal.addEventListener("abort", interrupt)
  fiber.addObserver(() => signal.removeEventListener("abort", interrupt))
  return outcome(fiber, (): unknown => (signal.aborted ? signal.reason : whyInterrupted()))
}

/** Opens a stream in a scope of its own, which lasts until the iteration or `parent` ends. */
const iterate = Effect.fnUntraced(function* (
  open: Effect.Effect<Stream.Stream<Notification, unknown>, unknown, Scope.Scope>,
  parent: Scope.Scope,
  signal: AbortSignal | undefined
) {
  const scope = yield* Scope.fork(parent)
  const close = Scope.close(scope, Exit.void)
  const stream = yield* Effect.onError(Scope.provide(open, scope), () => close)
  const iterator = Stream.toAsyncIterable(stream)[Symbol.asyncIterator]()
  const end = (): Promise<void> => Effect.runPromise(close)
  const onAbort = (): void => void end()
  signal?.addEventListener("abort", onAbort)
  yield* Scope.addFinalizer(
    scope,
    Effect.promise(async () => {
      signal?.removeEventListener("abort", onAbort)
      await iterator.return?.()
    })
  )
  const notifications: Notifications = {
    next: async () => {
      try {
        const next = await iterator.next()
        signal?.throwIfAborted()
        return next
      } catch (error) {
        await end()
        throw error
      }
    },
    return: () => end().then(() => ({ done: true, value: undefined })),
    [Symbol.asyncIterator]: () => notifications,
    [Symbol.asyncDispose]: end
  }
  return notifications
})

const make = Effect.fnUntraced(function* (options: ClientOptions<unknown>, scope: Scope.Closeable) {
  const client = yield* EffectClient.make({
    ...options,
    answers: answersOf(options.answers),
    onNotification: callbackOf(options.onNotification)
  })
  yield* client.verdict
  // Calls and iterators end before the client does, so that their cancellations can still be sent.
  const calls = yield* Scope.fork(scope)
  const fork = yield* Scope.provide(Background.make(), calls)
  let closing: Promise<void> | undefined
  const close = (): Promise<void> => (closing ??= Effect.runPromise(Scope.close(scope, Exit.void)))

  const run = <A>(effect: Effect.Effect<A, unknown>, signal?: AbortSignal, why?: () => unknown): Promise<A> =>
    closing === undefined ? abortable(() => fork(effect), signal, why) : Promise.reject(closed())

  const sending =
    (request: EffectClient.Client["request"]): Client["request"] =>
    (method, params, given = {}) =>
      run(
        request(method, params, optionsOf(given)),
        given.signal,
        () => new OutcomeUnknown({ message: `The client was closed during ${method}, which may have run.`, trace: [] })
      )

  return {
    verdict: () => run(client.verdict),
    discover: () => run(client.discover),
    request: sending(client.request),
    call: sending(client.call) as TypedClient["call"],
    list: (kind, given = {}) => ({
      async *[Symbol.asyncIterator]() {
        const { signal, maxPages } = given
        const each = { ...optionsOf(given as RequestOptions), maxPages }
        for (let place: Typed.Place | undefined = Typed.start; place !== undefined;) {
          const reading: Typed.Page<typeof kind> = Typed.page(client.request, kind, place, each)
          const [items, next] = await run(reading, signal)
          for (const item of items) {
            signal?.throwIfAborted()
            yield item
          }
          place = Option.getOrUndefined(next)
        }
      }
    }),
    notify: (method, params) => run(client.notify(method, params)),
    notifications: ({ signal } = {}) => run(iterate(client.notifications, calls, signal), signal),
    listen: (filter, { signal } = {}) => run(iterate(client.listen(filter), calls, signal), signal),
    close,
    [Symbol.asyncDispose]: close
  } satisfies TypedClient as TypedClient
})

/** Connects to the server at a URL or behind a transport, and resolves once a revision is agreed. */
export const connect = (
  target: string | URL | Transport,
  options: ClientOptions<Headers | HeadersFunction> = {}
): Promise<TypedClient> => {
  const { headers, layer = Layer.empty, signal } = options
  const isUrl = typeof target === "string" || target instanceof URL
  if (!isUrl && headers !== undefined) {
    return Promise.reject(
      new TypeError("The headers option is for a URL. Give a transport its headers when making it.")
    )
  }
  const transport = isUrl ? HttpTransport.layer(target, { headers }) : Layer.succeed(Transport, target)
  const scope = Scope.makeUnsafe()
  const connecting = Layer.buildWithScope(Layer.provideMerge(transport, layer), scope).pipe(
    Effect.flatMap((services) => Effect.provideContext(make(options, scope), services)),
    Scope.provide(scope),
    Effect.onError(() => Scope.close(scope, Exit.void)),
    loggingToStderr
  )
  return abortable(() => Effect.runFork(connecting), signal)
}
