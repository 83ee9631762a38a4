/** What an operator sees of negotiation, through Effect's own metrics and tracing. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Tracer from "effect/Tracer"
import type { Observer } from "../protocol/Activity.ts"
import type { Trace } from "../protocol/Decision.ts"
import type { ClientError } from "../protocol/Errors.ts"
import type { Revision } from "../protocol/Revision.ts"
import type { Fork } from "./Background.ts"

/** Counts one decision. Versions come from the revision table alone, so a peer cannot create new series. */
export type Count = (rule: string, revision?: { readonly era: string; readonly version: string }) => void

const counting = (name: string, description: string): ((context: Context.Context<never>) => Count) => {
  const series = new Map<string, Map<string, Metric.Counter<number>>>()
  return (context) => (rule, revision) => {
    const version = revision?.version ?? "none"
    const byVersion = series.get(rule) ?? new Map<string, Metric.Counter<number>>()
    let metric = byVersion.get(version)
    if (metric === undefined) {
      const attributes = { era: revision?.era ?? "none", version, rule }
      metric = Metric.counter(name, { description, incremental: true, attributes })
      series.set(rule, byVersion.set(version, metric))
    }
    metric.updateUnsafe(1, context)
  }
}

export const serverMessages = counting("mcp_server_messages", "Messages that a server judged, by era, version and rule")

const clientNegotiations = counting("mcp_client_negotiations", "Negotiations ended, by era, version and last rule")

/** Gives the milliseconds since it was made. It reads the time of day, since the monotonic time stops during a login. */
export const stopwatch = (clock: Clock.Clock): (() => number) => {
  const began = clock.currentTimeNanosUnsafe()
  return () => Math.max(0, Number(clock.currentTimeNanosUnsafe() - began) / 1e6)
}

/** The span of one of a client's negotiations. */
export interface Negotiation {
  /** The services to send its messages with, so that they fall within it. */
  readonly context: () => Context.Context<never>
  readonly end: (trace: Trace, revision: Revision | undefined, error: ClientError | undefined) => void
}

/** Starts a negotiation's span, within that of the caller who set it off. */
export const negotiation = (
  services: Context.Context<never>,
  caller: Context.Context<never> | undefined,
  fork: Fork,
  observer: Observer | undefined
): Negotiation => {
  const elapsed = stopwatch(Context.get(services, Clock.Clock))
  const ended = Deferred.makeUnsafe<Effect.Effect<void, Error>>()
  const parent = caller && Context.getOrUndefined(caller, Tracer.ParentSpan)
  const fiber = fork(
    Effect.flatten(Deferred.await(ended)).pipe(
      Effect.withSpan("mcp.negotiate", { parent }, { captureStackTrace: false })
    )
  )
  return {
    context: () => fiber.context,
    end: (trace, revision, error) => {
      const rule = trace.findLast((decision) => decision.rule !== "initialized.delivered")?.rule ?? "none"
      clientNegotiations(services)(rule, revision)
      observer?.({
        event: "negotiation",
        serverVersion: revision?.version ?? null,
        ms: elapsed(),
        outcome: error?._tag ?? "ok",
        rule
      })
      const attributes = { "mcp.era": revision?.era, "mcp.protocol.version": revision?.version, "mcp.rule": rule }
      const outcome = Effect.andThen(Effect.annotateCurrentSpan(attributes), error ? Effect.fail(error) : Effect.void)
      Deferred.doneUnsafe(ended, Effect.succeed(outcome))
    }
  }
}
