/** Subjects from Promise code, such as another SDK's client or server. They run on real time, sped up. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Stream from "effect/Stream"
import { type Connection, defaultLimits, type HttpEndpoint, Transport } from "mcp-negotiate"
import { type Channel, make as channelOf } from "./adapter/Channel.ts"
import * as Fetch from "./adapter/Fetch.ts"
import { endpoint } from "./Address.ts"
import * as RealTime from "./RealTime.ts"
import type { ClientSettings, ClientSubject, ServerSubject } from "./Subject.ts"

export type { Channel } from "./adapter/Channel.ts"

/** How a subject is run. */
export interface Options {
  /**
   * How many of the simulation's seconds pass in a real one. Default 20. The timeouts in a client's `settings` are
   * divided by it, and `Retry-After` is not.
   */
  readonly speed?: number | undefined
}

/** How a client reaches the scenario's server. Each `open` starts the server afresh. */
export type Access =
  | { readonly link: "stream"; readonly open: () => Channel }
  | {
      readonly link: "http"
      readonly url: URL
      readonly fetch: (input: string | URL | Request, init?: RequestInit) => Promise<Response>
    }

const attempt = <A>(promise: () => Promise<A>): Effect.Effect<A, unknown> =>
  Effect.tryPromise({ try: promise, catch: (error) => error })

const checked = (speed: number | undefined): number | undefined => {
  if (speed === undefined || (Number.isFinite(speed) && speed > 0)) return speed
  throw new RangeError(`speed must be a finite number above 0, and is ${speed}.`)
}

type Connect = (
  access: Access,
  settings: ClientSettings
) => Promise<{ call(text: string): Promise<unknown>; close?(): unknown }>
type Build = (onRun: (text: string) => void, versions: ReadonlyArray<string>) => Entrances | Promise<Entrances>

/** The second signature lets an adapter be passed to `map`, whose index is not an `Options`. */
type Adapts<From, To> = ((from: From, options: Options | undefined) => To) & ((from: From) => To)

/** A client from a function that connects. It is called at the first call, and again after it has failed. */
export const client: Adapts<Connect, ClientSubject> = (connect: Connect, options: Options = {}): ClientSubject => ({
  realTime: true,
  speed: checked(options.speed),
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
        : { link: "http", url: new URL(endpoint), fetch: yield* Fetch.make(transport) }
    const speed = (yield* RealTime.Speed) ?? options.speed ?? RealTime.defaultSpeed
    // `AbortSignal.timeout` refuses a fraction.
    const scaled = (ms: number) => Math.ceil(ms / speed)
    const settings = {
      ...peer,
      probeTimeoutMs: scaled(probeTimeoutMs),
      deadlineMs: scaled(deadlineMs),
      timeoutMs: scaled(timeoutMs)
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
export const server: Adapts<Build, ServerSubject> = (build: Build, options: Options = {}): ServerSubject => ({
  realTime: true,
  speed: checked(options.speed),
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
