/** For programs that keep a client, a server or a transport of the official TypeScript SDK, which it knows by shape alone. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { limitsOf } from "../protocol/Limits.ts"
import * as Log from "../runtime/Log.ts"
import * as Operation from "../runtime/Operation.ts"
import * as Bridge from "../bridge/Bridge.ts"
import { type StreamTransport, Transport, TransportError } from "../services/Transport.ts"
import * as HttpTransport from "../transports/HttpTransport.ts"
import type { Awaitable } from "./Crossing.ts"
import * as PromiseServer from "./PromiseServer.ts"
import * as SdkChannel from "./SdkChannel.ts"

export type { Channel } from "./SdkChannel.ts"
export type { ChannelLike } from "./ChannelLike.ts"
export { channel } from "./ChannelTransport.ts"

/** A `Server` or an `McpServer` of the official SDK. */
export interface Connectable {
  /** Serves one client on the channel. */
  connect(transport: SdkChannel.Channel): Promise<void>
}

/** How the SDK's servers are pooled and served. */
export interface ServerOptions
  extends Omit<Bridge.Options, "upstream">, Pick<PromiseServer.ServerOptions, "http" | "grace" | "layer"> {}

/** What to give an official `Client` to connect to. It then reaches a server of either era, at a URL or on a transport. */
export const transport = (
  target: string | URL | Transport,
  options: Pick<Bridge.Options, "upstream" | "inputTimeout" | "limits"> & Pick<ServerOptions, "layer"> = {}
): SdkChannel.Channel => {
  const isUrl = typeof target === "string" || target instanceof URL
  const upstream = isUrl ? HttpTransport.layer(target) : Layer.succeed(Transport, target)
  const scope = Scope.makeUnsafe()
  let services = Context.empty()
  const start = Effect.gen(function* () {
    const built = yield* Layer.build(Layer.provideMerge(upstream, options.layer ?? Layer.empty))
    services = built
    const bridge = yield* Effect.provideContext(Bridge.make(options), built)
    const hangUp = Effect.sync(() => void channel.close())
    yield* Effect.forkScoped(Effect.andThen(bridge.accept(connection), hangUp))
  })
  let started: Promise<void> | undefined
  const { channel, connection } = SdkChannel.make(limitsOf(options.limits).messageBytes, {
    start: () => (started ??= Effect.runPromise(Scope.provide(start, scope))),
    stop: () => Effect.runPromise(Effect.andThen(Effect.yieldNow, Scope.close(scope, Exit.void)))
  })
  // The bridge reads a message later and elsewhere, when its sender's span is no longer the active one.
  const send = channel.send.bind(channel)
  channel.send = (message) => send(Operation.marked(message, services))
  return channel
}

const instancesOf = (create: () => Awaitable<Connectable>): StreamTransport => ({
  kind: "stream",
  name: "sdk",
  restartable: true,
  open: Effect.fnUntraced(function* ({ messageBytes }) {
    const { channel, connection } = SdkChannel.make(messageBytes)
    yield* Effect.addFinalizer(() => Effect.promise(() => channel.close()))
    // The cause is the program's own and may hold secrets, so clients are not told it.
    yield* Effect.tryPromise({ try: async () => (await create()).connect(channel), catch: (cause) => cause }).pipe(
      Effect.tapError((cause) => Log.error("The SDK's server could not be made and connected.", cause)),
      Effect.mapError(
        () =>
          new TransportError({
            kind: "unreachable",
            message: "the SDK's server could not be made; the log has the cause"
          })
      )
    )
    return connection
  })
})

/** Serves a 1.x server to clients of both eras. Such a server takes one client, so `create` must make a new one. */
export const server = (create: () => Awaitable<Connectable>, options: ServerOptions = {}): PromiseServer.Server =>
  PromiseServer.of(
    Effect.provideService(Bridge.make({ ...options, upstream: { mode: "legacy" } }), Transport, instancesOf(create)),
    options
  )
