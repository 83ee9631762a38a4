/** A client's standing with its server: the current verdict, and the one negotiation that callers share. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Detection from "../machines/client/Detection.ts"
import type { Decision, Trace } from "../protocol/Decision.ts"
import { fieldsOf, implementationOf, Meta, metaOf } from "../protocol/Envelope.ts"
import { type ClientError, ConnectionFailed } from "../protocol/Errors.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Revision } from "../protocol/Revision.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Transport } from "../services/Transport.ts"
import type { Verdict } from "./Api.ts"
import type { Inbox } from "./Inbox.ts"
import type { Memory } from "./Memory.ts"
import * as Negotiation from "./Negotiation.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Terms, Channel } from "./Channel.ts"
import * as Channels from "./Channels.ts"

/** One verdict and everything that lasts only as long as it does. */
export interface Lease {
  verdict: Verdict
  /** Whether the server left the probe unanswered. */
  readonly silent: boolean
  /** Whether the server has yet to say who it is, in a probe, a handshake or a first result. */
  anonymous: boolean
  /** Whether any call has had an answer, after which the server is not silent, however long another takes. */
  heard: boolean
  readonly terms: Terms
  readonly channel: Channel
  readonly ended: Deferred.Deferred<void>
  /** Opens a legacy HTTP session's GET stream, the first time, and waits briefly for it. Otherwise does nothing. */
  readonly standBy: Effect.Effect<void>
}

export interface Link {
  /** The current lease, after negotiating if there is none. */
  readonly lease: Effect.Effect<Lease, ClientError>
  /** A lease whose verdict rests on something that the server has said, and not on a guess. */
  readonly confirmed: Effect.Effect<Lease, ClientError>
  /** A lease whose verdict has the server's own description. */
  readonly discovered: Effect.Effect<Lease, ClientError>
  /** Ends a lease and says what the next negotiation starts from. Returns false if it is too late for that. */
  readonly drop: (lease: Lease, prior: Detection.Prior | undefined, decision?: Decision) => boolean
  /** Drops a lease, and its stored verdict too, since this client may never negotiate again. */
  readonly doubt: (lease: Lease, decision: Decision) => Effect.Effect<void>
  /** Passes a modern call's answer to a negotiation that began while the call was out. */
  readonly overhear: Channels.Channels["overhear"]
  /** Fails when the client closes. Work in a caller's own fiber races it, since no scope of ours would end that. */
  readonly closed: Effect.Effect<never, ClientError>
  /** Succeeds at the same moment, for those who need no error. */
  readonly closing: Effect.Effect<void>
  readonly current: () => Lease | undefined
  /** Whether no negotiation can ever succeed again. */
  readonly isOver: () => boolean
}

export interface Options {
  readonly transport: Transport
  readonly config: Detection.Config
  readonly revisions: ReadonlyArray<Revision>
  readonly limits: Limits
  readonly encoder: RequestEncoder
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
  { era, version, description, assumed }: Detection.Verdict,
  channel: Channel,
  encoder: RequestEncoder,
  trace: Trace
): Verdict => {
  const capabilities = description === null ? undefined : fieldsOf(description.capabilities)
  return {
    era,
    version,
    transport: channel.name,
    assumed,
    serverInfo: implementationOf(metaOf(description ?? {})[Meta.serverInfo] ?? description?.serverInfo),
    capabilities,
    extensions: Capabilities.mutualExtensions(encoder.capabilities, capabilities ?? {}),
    instructions: typeof description?.instructions === "string" ? description.instructions : undefined,
    trace
  }
}

const closedError = (): ClientError => new ConnectionFailed({ message: "The client has been closed.", trace: [] })

export const make = Effect.fnUntraced(function* (options: Options) {
  const { transport, config, revisions, encoder, memory, fork } = options
  const count = Telemetry.clientNegotiations(yield* Effect.context<never>())
  const revisionOf = (version: string): Revision => revisions.find((row) => row.version === version) as Revision
  const newestLegacy = revisions.find((row) => row.era === "legacy")
  const closed = Deferred.makeUnsafe<void>()
  let current: Lease | undefined
  let negotiation: Deferred.Deferred<Lease, ClientError> | undefined
  /** `unexplained` is a lease that ended with its stream: the calls that this cuts short may yet cast doubt on it. */
  let next: { readonly prior?: Detection.Prior; readonly trace: Trace; readonly unexplained?: Lease } = { trace: [] }
  /** Set when no later negotiation can succeed. */
  let final: (() => ClientError) | undefined

  const drop: Link["drop"] = (lease, prior, decision) => {
    if (lease !== current && lease !== next.unexplained) return false
    current = undefined
    const trace = decision === undefined ? [] : [...lease.verdict.trace, decision].slice(-carriedDecisions)
    next = prior === undefined ? { trace, unexplained: lease } : { trace, prior }
    Deferred.doneUnsafe(lease.ended, Effect.void)
    return true
  }

  const channels = Channels.make({
    ...options,
    answering: () => {
      if (current?.verdict.era === "legacy") return current.terms
      return current?.verdict.assumed === false ? undefined : newestLegacy && { revision: newestLegacy }
    },
    onClosed: (fault) => {
      if (transport.kind === "stream" && !transport.restartable) {
        const message = `The connection is closed and cannot be opened again: ${fault.message}.`
        const trace = current?.verdict.trace ?? []
        final ??= () => new ConnectionFailed({ message, trace })
      }
      if (current !== undefined) drop(current, undefined)
    }
  })
  const { exchanges } = channels

  const leaseOf = ({ verdict, terms }: Negotiation.Settled, trace: Trace): Lease => {
    const channel = channels.current()
    const heard = Deferred.makeUnsafe<void>()
    let standing = false
    const standBy = Effect.suspend(() => {
      if (exchanges === undefined || channel !== exchanges || verdict.era === "modern") return Effect.void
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
      verdict: verdictOf(verdict, channel, encoder, trace),
      silent: verdict.silent,
      anonymous: verdict.description === null,
      heard: false,
      terms,
      channel,
      ended: Deferred.makeUnsafe(),
      standBy: Effect.asVoid(standBy)
    }
    return lease
  }

  const negotiate = Effect.gen(function* () {
    const { prior } = next
    const trace = [...next.trace]
    next = { trace: [] }
    channels.rewind()
    const settled = yield* Negotiation.run({ ...options, channels, revisionOf }, prior, trace).pipe(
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
    const lease = leaseOf(settled, trace)
    yield* options.prepare(lease)
    return lease
  }).pipe(Effect.withSpan("mcp.negotiate", undefined, { captureStackTrace: false }))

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
        if (!current.channel.isOpen()) drop(current, undefined)
      }
      Deferred.doneUnsafe(
        shared,
        Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause) ? Effect.fail(closedError()) : exit
      )
    })
    return Deferred.await(shared)
  })

  /** A lease whose verdict is good enough, after a probe if the current one is not. */
  const leaseWhere = (suffices: (verdict: Verdict) => boolean): Link["lease"] =>
    Effect.suspend(() => {
      // Nothing is to be assumed, so a negotiation that starts here goes straight to the probe.
      const assumes = config.opening === "lazy" || config.mode === "pinned"
      if (assumes && current === undefined && negotiation === undefined)
        next = { ...next, prior: next.prior ?? doubted }
      return Effect.flatMap(lease, (found) => {
        if (suffices(found.verdict)) return Effect.succeed(found)
        drop(found, doubted)
        return leaseWhere(suffices)
      })
    })

  yield* Effect.addFinalizer(() =>
    Effect.suspend(() => {
      final = closedError
      const last = current
      // This interrupts the calls in flight, so their cancellations go out ahead of the session's end.
      Deferred.doneUnsafe(closed, Effect.void)
      if (last !== undefined) drop(last, undefined)
      return exchanges?.end(last?.channel === exchanges ? last.terms : undefined) ?? Effect.void
    })
  )
  return {
    lease,
    confirmed: leaseWhere(({ assumed }) => !assumed),
    discovered: leaseWhere(({ capabilities }) => capabilities !== undefined),
    drop,
    doubt: (stale, decision) => Effect.suspend(() => (drop(stale, doubted, decision) ? memory.forget : Effect.void)),
    overhear: channels.overhear,
    closed: Effect.andThen(Deferred.await(closed), Effect.failSync(closedError)),
    closing: Deferred.await(closed),
    current: () => current,
    isOver: () => final !== undefined
  } satisfies Link as Link
})
