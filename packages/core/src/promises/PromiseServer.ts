/** `Server`, from async handlers, with a `fetch` handler. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import * as Scope from "effect/Scope"
import type { Unauthorized } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import * as Background from "../runtime/Background.ts"
import type * as HttpEndpoint from "../services/HttpEndpoint.ts"
import * as EffectServer from "../server/Server.ts"
import { type StreamTransport, Transport } from "../services/Transport.ts"
import * as FetchHandler from "../transports/FetchHandler.ts"
import { attempt, type Awaitable, loggingToStderr, outcome } from "./Crossing.ts"
import * as PromiseHandler from "./PromiseHandler.ts"

type Denial = Pick<Unauthorized, "status" | "message" | "challenge">

/** How a server behaves on HTTP. */
export interface HttpOptions extends Omit<HttpEndpoint.HttpOptions, "authorize" | "authenticate"> {
  /** Returns the caller of each request, or a refusal. Anything else, such as `undefined`, is answered with 401. */
  readonly authorize?: ((headers: Headers) => Awaitable<HttpEndpoint.Caller | Denial | null | undefined>) | undefined
  /**
   * Returns the caller's name, or a refusal. Sessions and `requestState` are bound to the name.
   * @deprecated Use `authorize`. Here `undefined` admits the caller, so a failed lookup lets a wrong token in.
   */
  readonly authenticate?: ((headers: Headers) => Awaitable<string | undefined | Denial>) | undefined
}

/** What a server serves, and to whom. */
export interface ServerOptions extends Omit<EffectServer.Options, "handlers" | "onNotification"> {
  /** Handlers by method. "*" takes every method that has none. */
  readonly handlers: Readonly<Record<string, PromiseHandler.Handler>>
  /** Gets the client's notifications, except cancellations and `notifications/initialized`. */
  readonly onNotification?: ((notification: Notification, peer: EffectServer.Peer) => unknown) | undefined
  /** Applies to `fetch`, to `listen` and to `HttpListener.mount`. */
  readonly http?: HttpOptions | undefined
  /** How long `close` waits for the requests in flight. Default 10 seconds. */
  readonly grace?: Duration.Input | undefined
  /** Services to run with, such as a `SessionStore` or a tracer. */
  readonly layer?: Layer.Layer<never, unknown> | undefined
}

/** The shape of `HttpListener` in "mcp-negotiate/node". */
interface Listener<Listening> {
  /** Listens until the scope closes. */
  readonly listen: (
    server: Pick<EffectServer.Server, "http" | "drain">,
    options: HttpEndpoint.HttpOptions & Address & Pick<ServerOptions, "grace">
  ) => Effect.Effect<Listening, unknown, Scope.Scope>
}

interface Address {
  /** Default "127.0.0.1", which only this machine can reach. */
  readonly host?: string | undefined
  /** Default: any free port. */
  readonly port?: number | undefined
}

/** A server for both eras. It may serve through `fetch`, `listen` and `serve` at once. */
export interface Server extends AsyncDisposable {
  /** Answers an HTTP request, in a Worker, Bun, Deno or any framework that takes a `fetch` handler. */
  readonly fetch: (request: Request) => Promise<Response>
  /** Listens on Node until `close`: `server.listen(HttpListener, { port })`. */
  readonly listen: <Listening>(listener: Listener<Listening>, address?: Address) => Promise<Listening>
  /** Serves a stream, such as `StdioTransport.make()`, and resolves when its client is gone or the server is closed. */
  readonly serve: (transport: StreamTransport) => Promise<void>
  /** Tells every subscribed client of a change, such as `notifications/tools/list_changed`, in its own era's way. */
  readonly publish: (method: string, params?: JsonObject) => Promise<void>
  /** Refuses new requests, lets those in flight finish within `grace`, and then stops everything. */
  readonly close: () => Promise<void>
}

const httpOptionsOf = ({ authorize, authenticate, ...options }: HttpOptions = {}): HttpEndpoint.HttpOptions => ({
  ...options,
  // The endpoint judges whatever a hook gives, and knows a refusal among it.
  authorize:
    authorize &&
    ((headers) => Effect.orDie(attempt(() => authorize(headers))) as Effect.Effect<HttpEndpoint.Caller | undefined>),
  authenticate:
    authenticate &&
    ((headers) =>
      Effect.flatMap(Effect.orDie(attempt(() => authenticate(headers))), (caller) => {
        if (typeof caller === "string" || caller === undefined) return Effect.succeed(caller)
        // From plain JavaScript, `false` or `null` must not let a caller in.
        return typeof caller?.status === "number"
          ? Effect.fail(caller)
          : Effect.die(new TypeError("authenticate must return a name, undefined, or { status, message }."))
      }))
})

type Making = Effect.Effect<EffectServer.Server, never, Scope.Scope>
type Hosting = Pick<ServerOptions, "http" | "grace" | "layer">

const make = Effect.fnUntraced(function* (making: Making, options: Hosting) {
  const { grace = "10 seconds" } = options
  const server = yield* making
  const http = httpOptionsOf(options.http)
  const fetch = yield* FetchHandler.make(server.http(http))
  const fork = yield* Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (streams) =>
    Scope.provide(Background.make(), streams)
  )
  // Listeners drain for themselves. Side by side, they all take one `grace`.
  const draining = yield* Scope.fork(yield* Effect.scope, "parallel")
  yield* Scope.addFinalizer(draining, Effect.timeoutOption(Effect.interruptible(server.drain), grace))
  const listen = <Listening>(listener: Listener<Listening>, address?: Address): Effect.Effect<Listening, unknown> =>
    Scope.provide(listener.listen(server, { ...http, grace, ...address }), draining)
  return { server, fetch, fork, listen }
})

/** Makes a server from handlers by method. It starts on first use, since a Worker may do nothing while it loads. */
export const server = ({ handlers, onNotification, ...options }: ServerOptions): Server =>
  of(
    EffectServer.make({
      ...options,
      handlers: Record.map(handlers, PromiseHandler.make),
      onNotification: onNotification && ((message, peer) => Effect.asVoid(attempt(() => onNotification(message, peer))))
    }),
    options
  )

/** Any server behind promises. */
export const of = (making: Making, options: Hosting): Server => {
  const scope = Scope.makeUnsafe()
  const release = Scope.close(scope, Exit.void)
  let started: Promise<Effect.Success<ReturnType<typeof make>>> | undefined
  let closing: Promise<void> | undefined

  const start = (): NonNullable<typeof started> =>
    (started ??= Layer.buildWithScope(options.layer ?? Layer.empty, scope).pipe(
      Effect.flatMap((services) => Effect.provideContext(make(making, options), services)),
      Scope.provide(scope),
      Effect.onError(() => release),
      loggingToStderr,
      Effect.runPromise
    ))

  const closed = (): Error =>
    Object.assign(new Error("The server has been closed."), { code: "ERR_SERVER_NOT_RUNNING" })

  const open = async (): NonNullable<typeof started> => {
    const running = await start()
    if (closing !== undefined) throw closed()
    return running
  }

  const close = (): Promise<void> => (closing ??= Promise.allSettled([started]).then(() => Effect.runPromise(release)))

  return {
    fetch: async (request) => (await start()).fetch(request),
    listen: async (listener, address) => {
      const { fork, listen } = await open()
      return outcome(fork(listen(listener, address)), closed)
    },
    serve: async (transport) => {
      const { server, fork } = await open()
      const serving = fork(Effect.provideService(server.serve, Transport, transport))
      await outcome(serving, closed).catch((error: unknown) => {
        if (closing === undefined) throw error
      })
    },
    publish: async (method, params) => {
      const { server, fork } = await start()
      await outcome(fork(server.publish(method, params)), closed)
    },
    close,
    [Symbol.asyncDispose]: close
  }
}
