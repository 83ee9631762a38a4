/** A client for servers of either era. */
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
import type { Notification } from "../protocol/JsonRpc.ts"
import { limitsOf } from "../protocol/Limits.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Background from "../runtime/Background.ts"
import * as Backlog from "../runtime/Backlog.ts"
import { Transport } from "../services/Transport.ts"
import { VerdictStore } from "../services/VerdictStore.ts"
import type { Client, Options, Verdict } from "./Api.ts"
import * as Caller from "./Caller.ts"
import * as Driver from "./Driver.ts"
import * as Inbox from "./Inbox.ts"
import type { Lease } from "./Leases.ts"
import * as Memory from "./Memory.ts"
import * as RequestEncoder from "./RequestEncoder.ts"
import * as Requests from "./Requests.ts"
import * as Subscriptions from "./Subscriptions.ts"
import * as Timeouts from "./Timeouts.ts"

export type { Filter } from "../protocol/Changes.ts"
export type { Answers, Client, Options, RequestOptions, Verdict } from "./Api.ts"

const traitsOf = (transport: Transport): Partial<Traits> =>
  transport.kind === "stream"
    ? { kind: "stream", restartable: transport.restartable }
    : { kind: "exchange", credentials: transport.credentials, fallback: transport.fallback !== undefined }

const millis = (duration: Duration.Input | undefined): number | undefined =>
  duration === undefined ? undefined : Duration.toMillis(duration)

/** Makes a client on the transport in context. It connects on first use, and disconnects when the scope closes. */
export const make: (options?: Options) => Effect.Effect<Client, never, Transport | Scope.Scope> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const { answers = {}, timeout = "10 minutes", verdictTtl = "1 day" } = options
    const transport = yield* Transport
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
    const encoder = RequestEncoder.make(options)
    const inbox = Inbox.make(options, limits, fork)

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
    const driver = yield* Driver.make({ initial, transport, limits, encoder, inbox, memory, timeouts, fork, prepare })
    yield* Effect.addFinalizer(() => Deferred.succeed(closed, undefined))
    const call = Caller.make(driver, limits, encoder)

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
        extensions: Capabilities.mutualExtensions(encoder.capabilities, capabilities ?? {}),
        instructions: typeof description?.instructions === "string" ? description.instructions : undefined,
        trace
      }
    }

    const notifications: Client["notifications"] = Effect.gen(function* () {
      const { offer, stream, end } = yield* Backlog.make(
        limits,
        (message: Notification) => JSON.stringify(message).length
      )
      inbox.listeners.add(offer)
      yield* Effect.addFinalizer(() => Effect.sync(() => inbox.listeners.delete(offer)))
      yield* Effect.forkScoped(Effect.map(closing, () => end(Cause.fail(Cause.Done()))))
      const { live, agreed } = driver.state()
      if (live && agreed !== null) yield* driver.leaseOf(agreed).standBy
      return stream
    })

    return {
      verdict: Effect.map(call({ wish: {} }), verdictOf),
      discover: Effect.map(call({ wish: { described: true } }), verdictOf),
      ...Requests.make({ driver, call, closing, inbox, encoder, answers, limits, timeout, timeouts }),
      notifications,
      listen: Subscriptions.make({ config, limits, driver, call, closing, inbox, fork })
    }
  }
)
