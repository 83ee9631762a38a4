/** A client's standing with its server: the open wire, the current verdict, and the one negotiation that callers share. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Detection from "../../machines/Detection.ts"
import type { Decision, Trace } from "../../protocol/Decision.ts"
import { fieldsOf, implementationOf, Meta, metaOf } from "../../protocol/Envelope.ts"
import { type ClientError, ConnectionFailed } from "../../protocol/Errors.ts"
import type { Limits } from "../../protocol/Limits.ts"
import type { Revision } from "../../protocol/Revision.ts"
import * as Capabilities from "../../translate/Capabilities.ts"
import type { Fork } from "../Background.ts"
import * as Telemetry from "../Telemetry.ts"
import type { StreamTransport, Transport } from "../Transport.ts"
import type { Verdict } from "./Api.ts"
import * as ExchangeWire from "./ExchangeWire.ts"
import type { Inbox } from "./Inbox.ts"
import type { Memory } from "./Memory.ts"
import * as Negotiation from "./Negotiation.ts"
import * as StreamWire from "./StreamWire.ts"
import type { Voice } from "./Voice.ts"
import type { Terms, Wire } from "./Wire.ts"

/** One verdict and everything that lasts only as long as it does. */
export interface Lease {
  verdict: Verdict
  /** Whether the server left the probe unanswered. */
  readonly silent: boolean
  readonly terms: Terms
  readonly wire: Wire
  readonly ended: Deferred.Deferred<void>
  /** Opens a legacy HTTP session's GET stream, the first time, and waits briefly for it. Otherwise does nothing. */
  readonly standBy: Effect.Effect<void>
}

export interface Link {
  /** The current lease, after negotiating if there is none. */
  readonly lease: Effect.Effect<Lease, ClientError>
  /** A lease whose verdict has the server's own description. */
  readonly discovered: Effect.Effect<Lease, ClientError>
  /** Ends a lease, unless it has ended already, and says what the next negotiation starts from. */
  readonly drop: (lease: Lease, prior: Detection.Prior | undefined, decision?: Decision) => void
  readonly current: () => Lease | undefined
  /** Whether no negotiation can ever succeed again. */
  readonly isOver: () => boolean
}

export interface Options {
  readonly transport: Transport
  readonly config: Detection.Config
  readonly revisions: ReadonlyArray<Revision>
  readonly limits: Limits
  readonly voice: Voice
  readonly inbox: Inbox
  readonly memory: Memory
  readonly fork: Fork
  /** Runs on each new lease before any caller gets it. */
  readonly prepare: (lease: Lease) => Effect.Effect<void>
}

/** How many decisions a renegotiation's trace takes over from before it. */
const carriedDecisions = 16

const doubted: Detection.Prior = { _tag: "Doubted" }

const verdictOf = (
  { era, version, description }: Detection.Verdict,
  wire: Wire,
  voice: Voice,
  trace: Trace
): Verdict => {
  const capabilities = description === null ? undefined : fieldsOf(description.capabilities)
  return {
    era,
    version,
    transport: wire.name,
    assumed: description === null,
    serverInfo: implementationOf(metaOf(description ?? {})[Meta.serverInfo] ?? description?.serverInfo),
    capabilities,
    extensions: Capabilities.mutualExtensions(voice.capabilities, capabilities ?? {}),
    instructions: typeof description?.instructions === "string" ? description.instructions : undefined,
    trace
  }
}

export const make = Effect.fnUntraced(function* (options: Options) {
  const { transport, config, revisions, limits, voice, inbox, fork } = options
  const count = Telemetry.clientNegotiations(yield* Effect.context<never>())
  const exchanges = transport.kind === "exchange" ? ExchangeWire.make(transport, limits, inbox, fork) : undefined
  const revisionOf = (version: string): Revision => revisions.find((row) => row.version === version) as Revision
  const newestLegacy = revisions.find((row) => row.era === "legacy")
  let stream: StreamWire.StreamWire | undefined
  let usesStream = exchanges === undefined
  let watcher: ((event: Detection.Event) => void) | undefined
  let current: Lease | undefined
  let negotiation: Deferred.Deferred<Lease, ClientError> | undefined
  let next: { readonly prior?: Detection.Prior | undefined; readonly trace: Trace } = { trace: [] }
  /** Set when no later negotiation can succeed. */
  let final: (() => ClientError) | undefined

  const drop: Link["drop"] = (lease, prior, decision) => {
    if (current !== lease) return
    current = undefined
    const trace = decision === undefined ? [] : [...lease.verdict.trace, decision].slice(-carriedDecisions)
    next = { prior, trace }
    Deferred.doneUnsafe(lease.ended, Effect.void)
  }

  const openStream = (streams: StreamTransport): Wire => {
    const hooks: Pick<StreamWire.Options, "answering" | "onConnected" | "onClosed" | "onStray"> = {
      answering: () => {
        if (current?.verdict.era === "legacy") return current.terms
        return current?.verdict.assumed === false ? undefined : newestLegacy && { revision: newestLegacy }
      },
      onConnected: (wire) => wire === stream && watcher?.({ _tag: "Connected" }),
      onClosed: (wire, fault) => {
        if (wire !== stream) return
        if (exchanges === undefined && !streams.restartable) {
          const message = `The connection is closed and cannot be opened again: ${fault.message}.`
          const trace = current?.verdict.trace ?? []
          final ??= () => new ConnectionFailed({ message, trace })
        }
        if (current?.wire === wire) drop(current, undefined)
        if (usesStream) watcher?.({ _tag: "Closed", fault })
      },
      onStray: (answer) => {
        watcher?.({ _tag: "Answer", ref: null, answer })
        return watcher !== undefined
      }
    }
    usesStream = true
    return (stream = StreamWire.open(
      { transport: streams, limits, inbox, fork, ...hooks },
      stream?.close ?? Effect.void
    ))
  }

  const wires: Pick<Negotiation.Options, "wire" | "connect" | "watch" | "disconnect"> = {
    wire: () => (usesStream ? stream : exchanges) as Wire,
    connect: (via) => {
      const streams = transport.kind === "stream" ? transport : via === "fallback" ? transport.fallback : undefined
      if (streams !== undefined) openStream(streams)
    },
    watch: (listener) => (watcher = listener),
    disconnect: (terms) => (usesStream ? stream?.close : terms && exchanges?.end(terms)) ?? Effect.void
  }

  const leaseOf = ({ verdict, terms }: Negotiation.Settled, trace: Trace): Lease => {
    const wire = wires.wire()
    const heard = Deferred.makeUnsafe<void>()
    let standing = false
    const standBy = Effect.suspend(() => {
      if (exchanges === undefined || wire !== exchanges || verdict.era === "modern") return Effect.void
      if (!standing) {
        standing = true
        const listening = exchanges.standBy(terms, () => Deferred.doneUnsafe(heard, Effect.void))
        const watched = Effect.map(listening, (end) => end === "lost" && drop(lease, doubted))
        fork(Effect.raceFirst(watched, Deferred.await(lease.ended)))
      }
      // Some servers hold back the head of the stream until its first event.
      return Effect.andThen(
        Effect.timeoutOption(Deferred.await(heard), config.probeTimeoutMs / 3),
        Deferred.succeed(heard, undefined)
      )
    })
    const lease: Lease = {
      verdict: verdictOf(verdict, wire, voice, trace),
      silent: verdict.silent,
      terms,
      wire,
      ended: Deferred.makeUnsafe(),
      standBy: Effect.asVoid(standBy)
    }
    return lease
  }

  const negotiate = Effect.gen(function* () {
    const { prior } = next
    const trace = [...next.trace]
    next = { trace: [] }
    if (transport.kind === "exchange") {
      usesStream = false
      if (stream !== undefined) fork(stream.close)
    }
    // The stream opens with the first thing that needs it, when the machine is already listening for its end.
    let opened = false
    const opening = (): Wire => {
      if (!opened && transport.kind === "stream" && !stream?.isOpen()) openStream(transport)
      opened = true
      return wires.wire()
    }
    const settled = yield* Negotiation.run({ ...options, ...wires, wire: opening, revisionOf }, prior, trace).pipe(
      Effect.onExit((exit) => {
        const verdict = Exit.isSuccess(exit) ? exit.value.verdict : undefined
        const rule = trace.findLast((decision) => decision.rule !== "initialized.delivered")?.rule ?? "none"
        count(rule, verdict)
        return Effect.annotateCurrentSpan({
          "mcp.era": verdict?.era,
          "mcp.protocol.version": verdict?.version,
          "mcp.rule": rule
        })
      })
    )
    opening()
    const lease = leaseOf(settled, trace)
    yield* options.prepare(lease)
    return lease
  }).pipe(Effect.withSpan("mcp.negotiate", undefined, { captureStackTrace: false }))

  const closed = (): ClientError => new ConnectionFailed({ message: "The client has been closed.", trace: [] })

  const lease: Link["lease"] = Effect.withFiber((caller) => {
    if (negotiation !== undefined) return Deferred.await(negotiation)
    if (current !== undefined) return Effect.succeed(current)
    if (final !== undefined) return Effect.fail(final())
    const shared = (negotiation = Deferred.makeUnsafe<Lease, ClientError>())
    const parent = caller.cache.span
    fork(parent === undefined ? negotiate : Effect.withParentSpan(negotiate, parent)).addObserver((exit) => {
      negotiation = undefined
      if (Exit.isSuccess(exit)) {
        current = exit.value
        if (current.wire === stream && !stream.isOpen()) drop(current, undefined)
      }
      Deferred.doneUnsafe(
        shared,
        Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause) ? Effect.fail(closed()) : exit
      )
    })
    return Deferred.await(shared)
  })

  const discovered: Link["discovered"] = Effect.suspend(() => {
    // Nothing is to be assumed, so a negotiation that starts here goes straight to the probe.
    const assumes = config.opening === "lazy" || config.mode === "pinned"
    if (assumes && current === undefined && negotiation === undefined) next = { ...next, prior: next.prior ?? doubted }
    return Effect.flatMap(lease, (found) => {
      if (found.verdict.capabilities !== undefined) return Effect.succeed(found)
      drop(found, doubted)
      return discovered
    })
  })

  yield* Effect.addFinalizer(() =>
    Effect.suspend(() => {
      final = closed
      const last = current
      if (last === undefined) return Effect.void
      drop(last, undefined)
      return last.wire === exchanges ? exchanges.end(last.terms) : Effect.void
    })
  )
  return { lease, discovered, drop, current: () => current, isOver: () => final !== undefined } satisfies Link as Link
})
