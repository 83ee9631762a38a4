/** W3C trace context and baggage, as they travel in a request's `_meta`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { metaOf, withMeta } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type { Fork } from "./Background.ts"

export type Carrier = {
  readonly traceparent?: string | undefined
  readonly tracestate?: string | undefined
  readonly baggage?: string | undefined
}

/** What came with a request. */
export interface Arrival extends Carrier {
  /** Whether the request has an HTTP exchange to itself, which the application may have a span for. */
  readonly onHttp: boolean
  /** Whether the `traceparent` is the request's own, and not that of its exchange. */
  readonly inMeta: boolean
}

/** Annotates the span of a request that is served. */
export const Arrival: Context.Service<Arrival, Arrival> = Context.Service("mcp-negotiate/Arrival")

/** An id of all zeros stands for none. */
const wellFormed = /^00-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/

/** The most of a `tracestate` or a `baggage` that is kept. It is the size that the W3C asks for baggage. */
const longest = 8192

const kept = (value: unknown): string | undefined =>
  typeof value === "string" && value.length <= longest && /^[\t\x20-\x7e]*$/.test(value) ? value : undefined

/** The remote span that a `traceparent` names, if it is well formed. */
export const parentOf = (value: unknown): Tracer.ExternalSpan | undefined => {
  if (typeof value !== "string") return undefined
  const [, traceId, spanId, flags] = wellFormed.exec(value) ?? []
  if (traceId === undefined || spanId === undefined) return undefined
  return Tracer.externalSpan({ traceId, spanId, sampled: (Number(`0x${flags}`) & 1) === 1 })
}

/** Undefined for a span that has no real ids, as when tracing is turned off. */
export const traceparentOf = (span: { traceId: string; spanId: string }, flags: number): string | undefined => {
  const traceparent = `00-${span.traceId}-${span.spanId}-${flags.toString(16).padStart(2, "0")}`
  return wellFormed.test(traceparent) ? traceparent : undefined
}

/** A `tracestate` means something only beside its own `traceparent`, so the two come from one place. */
export const arrivalOf = (params: JsonObject | undefined, headers: Headers | undefined): Arrival => {
  const meta = metaOf(params)
  const source = [meta, headers].find((it) => wellFormed.test(kept(it?.traceparent) ?? ""))
  return {
    traceparent: kept(source?.traceparent),
    tracestate: kept(source?.tracestate),
    baggage: kept(meta.baggage ?? headers?.baggage),
    onHttp: headers !== undefined,
    inMeta: source === meta
  }
}

const arrivalAbove = (span: Tracer.AnySpan | undefined): Arrival | undefined => {
  for (; span?._tag === "Span"; span = Option.getOrUndefined(span.parent)) {
    const arrival = Context.getOrUndefined(span.annotations, Arrival)
    if (arrival !== undefined) return arrival
  }
  return undefined
}

/** Effect's spans have no state or baggage, so those of the request that is being served go on as they came. */
export const carrierOf = (span: Tracer.AnySpan | undefined): Carrier => {
  const { tracestate, baggage } = arrivalAbove(span) ?? {}
  return { traceparent: span && traceparentOf(span, Number(span.sampled)), tracestate, baggage }
}

/** Params with a trace context. One that they have already stays, unless this is a hop that `replaces` it. */
export const inject = (params: JsonObject | undefined, carrier: Carrier, replaces = false): JsonObject | undefined => {
  const own = metaOf(params)
  if (carrier.traceparent === undefined || (!replaces && "traceparent" in own)) return params
  const added = Object.entries(carrier).filter(([key, value]) => value && (replaces || !(key in own)))
  return withMeta(params, Object.fromEntries(added))
}

/** A fork whose work stays within the span of the fiber that sets it off. */
export const following =
  (fork: Fork): Fork =>
  (effect) => {
    const context = Fiber.getCurrent()?.context
    const span = context && Context.getOrUndefined(context, Tracer.ParentSpan)
    return fork(span === undefined ? effect : Effect.provideService(effect, Tracer.ParentSpan, span))
  }
