/** A client for servers of either era. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { hasStatusClass, isDenied } from "../machines/client/Answer.ts"
import { configure, revisionsFor, type Traits } from "../machines/client/ClientConfig.ts"
import * as Failure from "../machines/client/Failure.ts"
import { TimedOut } from "../protocol/Errors.ts"
import type { Notification } from "../protocol/JsonRpc.ts"
import { limitsOf } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import { notification } from "../protocol/Wording.ts"
import * as Background from "../runtime/Background.ts"
import * as Backlog from "../runtime/Backlog.ts"
import type { Client, Options } from "./Api.ts"
import * as Caller from "./Caller.ts"
import { errorOf } from "./Failures.ts"
import * as Inbox from "./Inbox.ts"
import * as Link from "./Link.ts"
import * as Memory from "./Memory.ts"
import * as Requests from "./Requests.ts"
import * as Subscriptions from "./Subscriptions.ts"
import * as RequestEncoder from "./RequestEncoder.ts"
import * as Timeouts from "./Timeouts.ts"
import { encode } from "./Channel.ts"
import { Transport } from "../services/Transport.ts"
import { VerdictStore } from "../services/VerdictStore.ts"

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
    const revisions = revisionsFor(options)
    const config = configure({
      ...options,
      traits: traitsOf(transport),
      probeTimeoutMs: millis(options.probeTimeout),
      deadlineMs: millis(options.deadline)
    })
    const fork = yield* Background.make()
    const encoder = RequestEncoder.make(options)
    const inbox = Inbox.make(options, limits, fork)

    /** Gives a legacy session what a modern request carries by itself. */
    const prepare = Effect.fnUntraced(function* ({ terms, channel, verdict, standBy }: Link.Lease) {
      if (Object.keys(answers).length > 0 || options.onNotification || inbox.listeners.size > 0) yield* standBy
      if (
        encoder.logLevel === undefined ||
        !terms.revision.features.setLevel ||
        verdict.capabilities?.logging === undefined
      )
        return
      const message = encoder.request("logging/setLevel", { level: encoder.logLevel }, terms.revision)
      const call = channel.call({ message, text: JSON.stringify(message), terms, purpose: "call" })
      yield* Effect.timeoutOption(call, config.probeTimeoutMs)
    })

    const link = yield* Link.make({ transport, config, revisions, limits, encoder, inbox, memory, fork, prepare })
    const watch = Timeouts.make(yield* Clock.Clock, fork, link.closing)
    const send = Caller.make(config, limits, encoder, link)

    const notify: Client["notify"] = Effect.fnUntraced(function* (method, params) {
      const {
        terms,
        channel,
        verdict: { trace }
      } = yield* link.lease
      if (!Revision.allows(terms.revision, method)) return
      const message = notification(method, Translate.params(method, params, terms.revision), terms)
      const fail = (failure: Failure.Failure) => Effect.fail(errorOf(failure, trace))
      const text = encode(message, limits)
      if (typeof text !== "string") return yield* fail(text)
      const answer = yield* Effect.timeoutOrElse(Effect.raceFirst(channel.tell(message, terms), link.closed), {
        duration: timeout,
        orElse: () => Effect.fail(new TimedOut({ message: `The server did not take ${method} in time.`, trace }))
      })
      if (answer.fault !== undefined) return yield* fail(Failure.unreachable(answer.fault))
      if (isDenied(answer)) return yield* fail(Failure.denied(config, method, answer))
      if (answer.http !== undefined && !hasStatusClass(answer, 2)) {
        return yield* fail({ _tag: "ConnectionFailed", message: Failure.answered(method, answer) })
      }
    })

    const notifications: Client["notifications"] = Effect.gen(function* () {
      const { offer, stream, end } = yield* Backlog.make(
        limits,
        (message: Notification) => JSON.stringify(message).length
      )
      inbox.listeners.add(offer)
      yield* Effect.addFinalizer(() => Effect.sync(() => inbox.listeners.delete(offer)))
      yield* Effect.forkScoped(Effect.map(link.closing, () => end(Cause.fail(Cause.Done()))))
      yield* link.current()?.standBy ?? Effect.void
      return stream
    })

    return {
      verdict: Effect.map(link.lease, ({ verdict }) => verdict),
      discover: Effect.map(link.discovered, ({ verdict }) => verdict),
      request: Requests.make({ link, send, inbox, encoder, answers, limits, timeout, watch }),
      notify,
      notifications,
      listen: Subscriptions.make({ config, limits, link, send, inbox, fork })
    }
  }
)
