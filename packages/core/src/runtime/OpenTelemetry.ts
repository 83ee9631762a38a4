/** Spans and durations for an application's own `@opentelemetry/api`, which is known here only by its shape. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { duration, type Role } from "./Conventions.ts"
import { Instruments } from "./Operation.ts"
import type { ActiveContext, Api, Histogram, Span, SpanContext } from "./OpenTelemetryApi.ts"
import { Arrival, traceparentOf } from "./TraceContext.ts"

export type { Api } from "./OpenTelemetryApi.ts"

type Opening = Parameters<Tracer.Tracer["span"]>[0]

const scope = "mcp-negotiate"
const kinds = { internal: 0, server: 1, client: 2, producer: 3, consumer: 4 }
const errorStatus = { code: 2 }

const isSampled = (span: Span): boolean => (span.spanContext().traceFlags & 1) === 1

/** The application's span, as Effect sees one. */
class Adapted extends Tracer.NativeSpan {
  readonly #span: Span
  /** What is active for the code that runs within the span. */
  readonly active: ActiveContext

  constructor(opening: Opening, span: Span, active: ActiveContext) {
    super({ ...opening, sampled: isSampled(span) })
    this.#span = span
    this.active = active
    // Effect's releases differ in whether these are fields or getters.
    const { traceId, spanId } = span.spanContext()
    Object.defineProperties(this, { traceId: { value: traceId }, spanId: { value: spanId } })
  }

  override attribute(key: string, value: unknown): void {
    super.attribute(key, value)
    this.#span.setAttribute(key, value)
  }

  override event(name: string, _time: bigint, attributes?: Record<string, unknown>): void {
    this.#span.addEvent(name, attributes)
  }

  override end(time: bigint, exit: Exit.Exit<unknown, unknown>): void {
    if (this.status._tag === "Ended") return
    super.end(time, exit)
    if (Exit.isFailure(exit) && !Cause.hasInterruptsOnly(exit.cause)) this.#span.setStatus(errorStatus)
    this.#span.end()
  }
}

interface Place {
  readonly context: ActiveContext
  readonly link?: SpanContext | undefined
}

const remote = ({ traceId, spanId, sampled }: Tracer.AnySpan): SpanContext => ({
  traceId,
  spanId,
  traceFlags: Number(sampled),
  isRemote: true
})

const contextOf = (api: Api, span: Tracer.AnySpan | undefined): ActiveContext => {
  if (span instanceof Adapted) return span.active
  return span === undefined ? api.context.active() : api.trace.setSpanContext(api.context.active(), remote(span))
}

/** A listener's requests inherit the span in which it was started, long after that has ended. */
const hasEnded = (span: Span | undefined): boolean =>
  span !== undefined && isSampled(span) && !span.isRecording() && span.spanContext().isRemote !== true

/** A propagator may throw on a broken percent escape, which is no reason to fail the request. */
const withBaggage = (api: Api, context: ActiveContext, baggage: string): ActiveContext => {
  try {
    return api.propagation.extract(context, { baggage })
  } catch {
    return context
  }
}

/** A request belongs to the trace that it names. The span of its HTTP exchange is linked, or else is its parent. */
const placeOf = (api: Api, arrival: Arrival, parent: Tracer.AnySpan | undefined): Place => {
  const { traceparent, tracestate, baggage, onHttp, inMeta } = arrival
  // What is active on a stream was so when the stream opened, and has nothing to do with this request.
  const around = onHttp && !hasEnded(api.trace.getActiveSpan()) ? api.context.active() : api.ROOT_CONTEXT
  const context = baggage === undefined ? around : withBaggage(api, around, baggage)
  const exchange = api.trace.getSpanContext(around)
  if (parent === undefined || (!inMeta && exchange?.traceId === parent.traceId)) return { context }
  return {
    context: api.trace.setSpanContext(context, {
      ...remote(parent),
      traceFlags: Number(`0x${traceparent?.slice(-2)}`),
      ...(tracestate !== undefined && { traceState: api.createTraceState(tracestate) })
    }),
    link: exchange?.spanId === parent.spanId ? undefined : exchange
  }
}

const tracerOf = (api: Api): Tracer.Tracer => {
  const tracer = api.trace.getTracer(scope)
  return Tracer.make({
    span: (opening) => {
      const parent = Option.getOrUndefined(opening.parent)
      const arrival = Context.getOrUndefined(opening.annotations, Arrival)
      const { context, link }: Place = arrival ? placeOf(api, arrival, parent) : { context: contextOf(api, parent) }
      const links = [...opening.links.map(({ span }) => remote(span)), ...(link ? [link] : [])]
      const span = tracer.startSpan(
        opening.name,
        { kind: kinds[opening.kind], links: links.map((context) => ({ context })) },
        context
      )
      return new Adapted(opening, span, api.trace.setSpan(context, span))
    },
    // Fibers take turns on one stack, so each step makes its own span the active one for the user's code that it calls.
    context: (step, fiber) => {
      const span = Context.getOrUndefined(fiber.context, Tracer.ParentSpan)
      return span instanceof Adapted && span.active !== api.context.active()
        ? api.context.with(span.active, () => step["~effect/Effect/evaluate"](fiber))
        : step["~effect/Effect/evaluate"](fiber)
    }
  })
}

const instrumentsOf = (api: Api): Instruments => {
  const { nameFor, description, unit, boundaries } = duration
  const histogramFor = (role: Role): Histogram =>
    api.metrics
      .getMeter(scope)
      .createHistogram(nameFor(role), { description, unit, advice: { explicitBucketBoundaries: boundaries } })
  const histograms: { [role in Role]?: Histogram } = {}
  return {
    // The specification fixes the format, so of the application's propagators only that for baggage has a say.
    carrierOf: (span) => {
      const context = contextOf(api, span)
      const current = api.trace.getSpanContext(context)
      const propagated: Record<string, string> = {}
      api.propagation.inject(context, propagated)
      return {
        traceparent: current && traceparentOf(current, current.traceFlags),
        tracestate: current?.traceState?.serialize(),
        baggage: propagated.baggage
      }
    },
    record: (role, seconds, attributes) => (histograms[role] ??= histogramFor(role)).record(seconds, attributes)
  }
}

/**
 * Reports to the tracer and the meter that the application has registered. Pass it the whole module, from
 * `import * as api from "@opentelemetry/api"`, and give the result as the `layer` of a client or a server.
 */
export const layer = (api: Api): Layer.Layer<never> =>
  Layer.succeedContext(Context.add(Context.make(Tracer.Tracer, tracerOf(api)), Instruments, instrumentsOf(api)))
