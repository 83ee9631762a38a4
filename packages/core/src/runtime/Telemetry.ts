/** What an operator sees of negotiation, through Effect's own metrics and tracing. */
import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import * as Tracer from "effect/Tracer"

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

export const clientNegotiations = counting(
  "mcp_client_negotiations",
  "Negotiations ended, by era, version and last rule"
)

/** The W3C `traceparent` of the current span, if there is one. */
export const traceparent = (context: Context.Context<never>): string | undefined => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  return span === undefined || !/^[\da-f]{32}$/.test(span.traceId)
    ? undefined
    : `00-${span.traceId}-${span.spanId}-${span.sampled ? "01" : "00"}`
}

/** An id of all zeros stands for none. */
const wellFormed = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/

/** The remote span that a `traceparent` names, if it is well formed. */
export const parentOf = (value: unknown): Tracer.ExternalSpan | undefined => {
  if (typeof value !== "string") return undefined
  const [, traceId, spanId, flags] = wellFormed.exec(value) ?? []
  if (traceId === undefined || spanId === undefined) return undefined
  return Tracer.externalSpan({ traceId, spanId, sampled: (Number(`0x${flags}`) & 1) === 1 })
}
