/** Puts a client's parts together, for a user or for a relay. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Agreement from "../machines/client/Agreement.ts"
import type { Traits } from "../machines/client/ClientConfig.ts"
import { fieldsOf } from "../protocol/Envelope.ts"
import type { ClientError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { limitsOf } from "../protocol/Limits.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Background from "../runtime/Background.ts"
import * as Backlog from "../runtime/Backlog.ts"
import { CurrentClient, type StreamTransport, Transport } from "../services/Transport.ts"
import { VerdictStore } from "../services/VerdictStore.ts"
import type { Client, Options, Verdict } from "./Api.ts"
import * as Caller from "./Caller.ts"
import * as Driver from "./Driver.ts"
import * as Inbox from "./Inbox.ts"
import type { Lease } from "./Leases.ts"
import * as Memory from "./Memory.ts"
import * as Renewing from "./Renewing.ts"
import * as RequestEncoder from "./RequestEncoder.ts"
import * as Requests from "./Requests.ts"
import * as Subscriptions from "./Subscriptions.ts"
import * as Timeouts from "./Timeouts.ts"

/** A client with what a relay needs of it. */
export interface Assembly extends Requests.Requests, Pick<Client, "verdict" | "discover" | "notifications"> {
  /** An agreement with the server's own description of itself. */
  readonly described: Effect.Effect<Agreement.Agreed, ClientError>
  /** The latest agreement, even if it has been given up. */
  readonly latest: () => Agreement.Agreed | null
  readonly listen: Subscriptions.Listen
}

/**
 * Makes a client one that speaks for others. It follows no rounds, and leaves their envelopes and answers, and the
 * server's error codes, as they are.
 */
export type Relay = Pick<Driver.Options, "onLoss" | "observer" | "intake" | "codec">

const traitsOf = (transport: Transport): Partial<Traits> =>
  transport.kind === "stream"
    ? { kind: "stream", restartable: transport.restartable }
    : { kind: "exchange", credentials: transport.credentials, fallback: transport.fallback !== undefined }

/** Marks all the HTTP that goes through a transport as one client's. Of several marks, the first one made holds. */
export const forOneClient = (transport: Transport): Transport => {
  if (transport.kind === "stream") return transport
  const marked = Effect.provideService(CurrentClient, {})
  // A spread would lose the members that a transport has from its class.
  const { kind, name, key, credentials, renewable, fallback } = transport
  const streamOf = (inner: StreamTransport): StreamTransport => ({
    kind: inner.kind,
    name: inner.name,
    key: inner.key,
    restartable: inner.restartable,
    renewable: inner.renewable,
    open: (limits) =>
      Effect.map(marked(inner.open(limits)), (connection) => ({
        send: (text) => marked(connection.send(text)),
        incoming: connection.incoming
      }))
  })
  const exchange: typeof transport.exchange = (request) => marked(transport.exchange(request))
  return { kind, name, key, credentials, renewable, exchange, fallback: fallback && streamOf(fallback) }
}

const millis = (duration: Duration.Input | undefined): number | undefined =>
  duration === undefined ? undefined : Duration.toMillis(duration)

export const make: (options: Options, relay?: Relay) => Effect.Effect<Assembly, never, Transport | Scope.Scope> =
  Effect.fnUntraced(function* (options: Options, relay?: Relay) {
    const { answers = {}, timeout = "10 minutes", verdictTtl = "1 day" } = options
    const transport = forOneClient(yield* Transport)
    const store = Option.getOrUndefined(yield* Effect.serviceOption(VerdictStore))
    const memory = yield* Memory.make(store, transport.key, Duration.toMillis(verdictTtl))
    const limits = limitsOf(options.limits)
    const initial = Agreement.initial({
      ...options,
      store: store !== undefined,
      traits: traitsOf(transport),
      probeTimeoutMs: millis(options.probeTimeout),
      deadlineMs: millis(options.deadline)
    })
    const { config } = initial
    const fork = yield* Background.make()
    const relays = relay !== undefined
    const codec = relay?.codec ?? (options.verbatim ? JsonRpc.verbatim : JsonRpc.plain)
    const encoder = RequestEncoder.make(options, relays)
    const inbox = Inbox.make(options, { limits, codec, fork, relays })

    /** Gives a legacy session what a modern request carries by itself. */
    const prepare = Effect.fnUntraced(function* (
      { terms, description }: Agreement.Agreed,
      { channel, standBy }: Lease
    ) {
      if (Object.keys(answers).length > 0 || options.onNotification || inbox.listeners.size > 0) yield* standBy
      if (
        encoder.logLevel === undefined ||
        !terms.revision.features.setLevel ||
        fieldsOf(description?.capabilities).logging === undefined
      )
        return
      const message = encoder.request("logging/setLevel", { level: encoder.logLevel }, terms.revision)
      const call = channel.call({ message, text: JSON.stringify(message), terms, purpose: "call" })
      yield* Effect.timeoutOption(call, config.probeTimeoutMs)
    })

    const closed = Deferred.makeUnsafe<void>()
    const closing = Deferred.await(closed)
    const timeouts = Timeouts.make(yield* Clock.Clock, fork)
    const driver = yield* Driver.make({
      ...relay,
      initial,
      transport,
      limits,
      codec,
      encoder,
      inbox,
      memory,
      timeouts,
      fork,
      prepare
    })
    yield* Effect.addFinalizer(() => Deferred.succeed(closed, undefined))
    const call = Caller.make({ driver, limits, codec, encoder, relays, key: transport.key })

    const verdictOf = ({ agreed }: Driver.Delivered): Verdict => {
      const { terms, assumed, description, serverInfo, trace } = agreed
      const capabilities = description === null ? undefined : fieldsOf(description.capabilities)
      return {
        era: terms.revision.era,
        version: terms.revision.version,
        transport: driver.leaseOf(agreed).channel.name,
        assumed,
        serverInfo: serverInfo ?? undefined,
        capabilities,
        extensions: Capabilities.mutualExtensions(
          encoder.capabilities,
          Capabilities.server(capabilities ?? {}, terms.revision)
        ),
        instructions: typeof description?.instructions === "string" ? description.instructions : undefined,
        trace
      }
    }

    const notifications: Client["notifications"] = Effect.gen(function* () {
      const { offer, stream, end } = yield* Backlog.make(
        limits,
        (message: JsonRpc.Notification) => JSON.stringify(message).length
      )
      inbox.listeners.add(offer)
      yield* Effect.addFinalizer(() => Effect.sync(() => inbox.listeners.delete(offer)))
      yield* Effect.forkScoped(Effect.map(closing, () => end(Cause.fail(Cause.Done()))))
      const { live, agreed } = driver.state()
      if (live && agreed !== null) yield* driver.leaseOf(agreed).standBy
      return stream
    })

    // A relay passes changes on at once, to where they are counted.
    const unread = relays ? { ...limits, messageBytes: Math.min(limits.messageBytes, 256 * 1024) } : limits
    const listen = Subscriptions.make({ config, limits: unread, driver, call, closing, inbox, fork })

    const describing = Effect.map(call({ wish: { described: true } }), ({ agreed }) => agreed)

    return {
      verdict: Effect.map(call({ wish: {} }), verdictOf),
      discover: Effect.map(call({ wish: { described: true } }), verdictOf),
      described: Effect.suspend(() => {
        const agreed = driver.standing()
        return agreed === undefined ? describing : Effect.succeed(agreed)
      }),
      latest: () => driver.state().agreed,
      ...Requests.make({ driver, call, closing, inbox, encoder, answers, limits, timeout, timeouts, relays }),
      notifications,
      listen: (...args: Parameters<typeof listen>) => transport.renewable?.untimed(listen(...args)) ?? listen(...args)
    }
  }, Renewing.untimed)
