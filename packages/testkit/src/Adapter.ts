/** Subjects from Promise code, such as another SDK's client or server. They run on real time, 20 times as fast. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  type Connection,
  defaultLimits,
  type ExchangeTransport,
  type HttpEndpoint,
  type HttpRequest,
  Transport
} from "mcp-negotiate"
import { speed } from "./RealTime.ts"
import type { ClientSettings, ClientSubject, ServerSubject } from "./Subject.ts"
import * as Spec from "./Spec.ts"

/** A stream of parsed messages, in the shape that the official TypeScript SDKs call a transport. */
export interface Channel {
  /** Starts to deliver messages to `onmessage`. */
  start(): Promise<void>
  /** Sends one parsed message. */
  send(message: unknown): Promise<void>
  /** Disconnects. */
  close(): Promise<void>
  /** Set by the subject, and called with each parsed message. */
  onmessage?(message: never): void
  /** Set by the subject, and called when the channel closes. */
  onclose?(): void
}

/** How a client reaches the scenario's server. Each `open` starts the server afresh. */
export type Access =
  | { readonly link: "stream"; readonly open: () => Channel }
  | {
      readonly link: "http"
      readonly url: URL
      readonly fetch: (input: string | URL | Request, init?: RequestInit) => Promise<Response>
    }

type RunPromise = <A, E>(effect: Effect.Effect<A, E>, options?: Effect.RunOptions) => Promise<A>

const attempt = <A>(promise: () => Promise<A>): Effect.Effect<A, unknown> =>
  Effect.tryPromise({ try: promise, catch: (error) => error })

/** A channel, and the work that feeds it from `start` until either end hangs up. */
const channelOf = (
  open: Effect.Effect<Connection, unknown, Scope.Scope>,
  run: RunPromise
): [Channel, Effect.Effect<void>] => {
  const [started, opened, closed] = [
    Deferred.makeUnsafe<void>(),
    Deferred.makeUnsafe<Connection, unknown>(),
    Deferred.makeUnsafe<void>()
  ]
  const channel: Channel = {
    start: () => run(Effect.asVoid(Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(opened)))),
    send: (message) => run(Effect.flatMap(Deferred.await(opened), ({ send }) => send(JSON.stringify(message)))),
    close: async () => void Deferred.doneUnsafe(closed, Exit.void)
  }
  const feed = Effect.gen(function* () {
    yield* Deferred.await(started)
    yield* Deferred.into(open, opened)
    const messages = Stream.filter(
      Stream.map((yield* Deferred.await(opened)).incoming, Spec.read),
      (it) => it !== undefined
    )
    yield* Stream.runForEach(messages, (message) => Effect.sync(() => channel.onmessage?.(message as never)))
  })
  const ended = Effect.sync(() => channel.onclose?.())
  return [
    channel,
    feed.pipe(Effect.raceFirst(Deferred.await(closed)), Effect.scoped, Effect.ignore, Effect.ensuring(ended))
  ]
}

const fetchOf =
  (transport: ExchangeTransport, scope: Scope.Scope, run: RunPromise) =>
  async (input: string | URL | Request, init?: RequestInit) => {
    const request = new Request(input, init)
    const sent = {
      method: request.method as HttpRequest["method"],
      headers: Object.fromEntries(request.headers),
      body: (await request.text()) || undefined
    }
    const exchange = Scope.forkUnsafe(scope)
    request.signal.addEventListener("abort", () => Effect.runFork(Scope.close(exchange, Exit.void)))
    const { status, headers, body } = await run(Scope.provide(transport.exchange(sent), exchange), {
      signal: request.signal
    })
    const content = typeof body === "string" ? body || null : Stream.toReadableStream(Stream.encodeText(body))
    return new Response(content, { status, headers: headers as Record<string, string> })
  }

/** A client from a function that connects. It is called at the first call, and again after it has failed. */
export const client = (
  connect: (
    access: Access,
    settings: ClientSettings
  ) => Promise<{ call(text: string): Promise<unknown>; close?(): unknown }>
): ClientSubject => ({
  realTime: true,
  start: Effect.fnUntraced(function* ({ probeTimeoutMs, deadlineMs, timeoutMs, ...peer }) {
    const transport = yield* Transport
    const run = yield* FiberSet.makeRuntimePromise()
    const open = (stream: Extract<Transport, { kind: "stream" }>) => () => {
      const [channel, feed] = channelOf(stream.open(defaultLimits), run)
      run(feed).catch(() => {})
      return channel
    }
    const access: Access =
      transport.kind === "stream"
        ? { link: "stream", open: open(transport) }
        : { link: "http", url: new URL("http://localhost/mcp"), fetch: fetchOf(transport, yield* Effect.scope, run) }
    const settings = {
      ...peer,
      probeTimeoutMs: probeTimeoutMs / speed,
      deadlineMs: deadlineMs / speed,
      timeoutMs: timeoutMs / speed
    }
    let connected: ReturnType<typeof connect> | undefined
    const connection = () => {
      connected ??= connect(access, settings)
      connected.catch(() => (connected = undefined))
      return connected
    }
    const close = attempt(async () => (await connected)?.close?.())
    yield* Effect.addFinalizer(() => close.pipe(Effect.interruptible, Effect.timeout(probeTimeoutMs), Effect.ignore))
    return { call: (text) => attempt(async () => (await connection()).call(text)) }
  })
})

/** What a server is reached by. Give the ones that it has, and the same `links` to the laws. */
export interface Entrances {
  /** Connects a fresh server to the channel. */
  readonly connect?: ((channel: Channel) => unknown) | undefined
  /** Answers an HTTP request. */
  readonly fetch?: ((request: Request) => Promise<Response>) | undefined
}

/** A server from a function that builds it. Its tool `echo({ text })` must call `onRun(text)`. */
export const server = (
  build: (onRun: (text: string) => void, versions: ReadonlyArray<string>) => Entrances | Promise<Entrances>
): ServerSubject => ({
  realTime: true,
  start: Effect.fnUntraced(function* ({ versions }, onRun) {
    const { connect, fetch } = yield* attempt(async () => build(onRun, versions))
    const run = yield* FiberSet.makeRuntimePromise()
    const missing = (name: string) =>
      Effect.die(new Error(`This server has no \`${name}\`, so leave that link out of \`links\`.`))
    const accept = (connection: Connection) => {
      const [channel, feed] = channelOf(Effect.succeed(connection), run)
      return connect
        ? Effect.asVoid(Effect.all([feed, Effect.promise(async () => connect(channel))], { concurrency: 2 }))
        : missing("connect")
    }
    const handle: HttpEndpoint["handle"] = Effect.fnUntraced(function* ({ method, url, headers, body }, responder) {
      if (fetch === undefined) return yield* missing("fetch")
      const init = {
        method,
        headers: headers as Record<string, string>,
        body: method === "POST" && typeof body === "string" ? body : null
      }
      const response = yield* Effect.promise((signal) =>
        fetch(new Request(`http://localhost${url}`, { ...init, signal }))
      )
      const write = responder.stream(response.status, Object.fromEntries(response.headers))
      const { body: bytes } = response
      if (bytes === null) return
      const pieces = Stream.decodeText(Stream.fromReadableStream({ evaluate: () => bytes, onError: (error) => error }))
      yield* Effect.ignore(Stream.runForEach(pieces, write))
    })
    return { accept, http: () => ({ limits: defaultLimits, handle }) }
  })
})
