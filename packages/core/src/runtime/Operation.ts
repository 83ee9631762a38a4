/** One side of a request as a span and a duration. A program with no tracer gets neither. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import * as Predicate from "effect/Predicate"
import { TracerTimingEnabled } from "effect/References"
import * as Tracer from "effect/Tracer"
import { RpcError } from "../protocol/Errors.ts"
import type { Id, JsonObject } from "../protocol/JsonRpc.ts"
import { Cardinality } from "./Cardinality.ts"
import * as Conventions from "./Conventions.ts"
import type { Attributes, ErrorType, Role } from "./Conventions.ts"
import { stopwatch } from "./Telemetry.ts"
import * as TraceContext from "./TraceContext.ts"

/** What a telemetry library does besides making spans. */
export interface Instruments {
  /** The trace context within a span, or with none, that of the code which is running. */
  readonly carrierOf: (span: Tracer.AnySpan | undefined) => TraceContext.Carrier
  readonly record: (role: Role, seconds: number, attributes: Attributes, context: Context.Context<never>) => void
}

const effectInstruments: Instruments = {
  carrierOf: TraceContext.carrierOf,
  record: (role, seconds, labels, context) => {
    const { nameFor, description, unit, boundaries } = Conventions.duration
    const attributes = Object.entries({ ...labels, unit }).map(([key, value]): [string, string] => [key, `${value}`])
    Metric.histogram(nameFor(role), { description, attributes, boundaries: [...boundaries, Infinity] }).updateUnsafe(
      seconds,
      context
    )
  }
}

export const Instruments: Context.Reference<Instruments> = Context.Reference("mcp-negotiate/Instruments", {
  defaultValue: () => effectInstruments
})

/** Whether the program has been given a tracer. Effect's own sends its spans nowhere. */
export const isTraced = (context: Context.Context<never>): boolean =>
  Context.getOrUndefined(context, Tracer.Tracer) !== undefined

/** The bounds belong to the tracer, since clients and servers come and go while their series stay. */
const cardinalities = new WeakMap<Tracer.Tracer, Record<Role, Cardinality>>()

const cardinalityOf = (tracer: Tracer.Tracer, role: Role): Cardinality => {
  const both = cardinalities.get(tracer) ?? { client: new Cardinality(), server: new Cardinality() }
  cardinalities.set(tracer, both)
  return both[role]
}

const defined = (attributes: Attributes): Attributes =>
  Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== undefined))

/**
 * Keeps a span open while work runs, without making it the work's parent. The span learns only the type of an error,
 * since its message may repeat an argument or a credential.
 */
export const during = <A, E>(
  name: string,
  options: Tracer.SpanOptionsNoTrace,
  work: (span: Tracer.Span) => Effect.Effect<A, E>,
  judge: (exit: Exit.Exit<A, E>, span: Tracer.Span) => ErrorType
): Effect.Effect<A, E> =>
  Effect.useSpan(name, options, (span) =>
    Effect.onExit(work(span), (exit) =>
      Effect.withFiber((fiber) => {
        const type = judge(exit, span)
        const now = fiber.getRef(TracerTimingEnabled) ? fiber.getRef(Clock.Clock).currentTimeNanosUnsafe() : 0n
        if (type !== undefined) span.end(now, Exit.fail({ name: "McpError", message: String(type) }))
        else span.end(now, Exit.isSuccess(exit) ? Exit.void : Exit.interrupt())
        return Effect.void
      })
    )
  )

export interface Request<A> {
  readonly method: string
  readonly params?: JsonObject | undefined
  /** How the request failed, if its work gave this. */
  readonly errorIn: (value: A) => ErrorType
}

/** The way that a request went. */
export interface Passage {
  readonly id: Id
  readonly version: string | undefined
  /** The transport's name and key, where they are known. */
  readonly transport?: string | undefined
  readonly key?: string | undefined
}

const errorTypeOf = (method: string, cause: Cause.Cause<unknown>): ErrorType => {
  // Cancelling is how a subscription is meant to end.
  if (Cause.hasInterruptsOnly(cause)) return method === "subscriptions/listen" ? undefined : "cancelled"
  const error = cause.reasons.find((reason) => reason._tag === "Fail")?.error
  if (error instanceof RpcError) return error.code
  return error instanceof Error && "_tag" in error ? String(error._tag) : Conventions.other
}

const observe = <A, E>(
  role: Role,
  { method: given, params, errorIn }: Request<A>,
  options: Tracer.SpanOptionsNoTrace,
  work: (span: Tracer.Span, note: (passage: Passage) => void) => Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  Effect.withFiber(({ context }) => {
    const elapsed = stopwatch(Context.get(context, Clock.Clock))
    const cardinality = cardinalityOf(Context.get(context, Tracer.Tracer), role)
    const [method, target] = [Conventions.clip(given), Conventions.targetOf(given, params)]
    const whole = target === undefined ? method : `${method} ${target}`
    const isStandard = Conventions.isStandard(method)
    const isPlain = isStandard && target === undefined
    const isNamed = isPlain || cardinality.allows(whole)
    const general = isStandard ? method : Conventions.other
    let way: Attributes = {}
    const annotate = (span: Tracer.Span, attributes: Attributes): void =>
      Object.entries(defined(attributes)).forEach(([key, value]) => span.attribute(key, value))
    const attributes = defined({ ...Conventions.ofMethod(method, target), ...Conventions.ofResource(method, params) })
    const inside = (span: Tracer.Span): Effect.Effect<A, E> =>
      work(span, ({ id, version, transport, key }) => {
        way = { "mcp.protocol.version": version, ...Conventions.ofNetwork(transport), ...Conventions.ofServer(key) }
        annotate(span, { ...way, ...Conventions.ofId(id) })
      })
    return during(
      isNamed ? whole : general,
      { ...options, kind: role, attributes },
      (span) => Effect.provideService(inside(span), Tracer.ParentSpan, span),
      (exit, span) => {
        const type = Exit.isSuccess(exit) ? errorIn(exit.value) : errorTypeOf(method, exit.cause)
        if (type === undefined && !isPlain) cardinality.prove(whole)
        const error = Conventions.ofError(type)
        annotate(span, error)
        const what = isNamed ? Conventions.ofMethod(method, target) : Conventions.ofMethod(general, undefined)
        const series = cardinality.series(defined({ ...what, ...way, ...error }))
        Context.get(context, Instruments).record(role, elapsed() / 1000, series, context)
        return type
      }
    )
  })

/** Sends a request. `send` gets the params with the span's trace context, and notes the passage of each attempt. */
export const sent = <A, E>(
  request: Request<A> & { readonly replaces?: boolean },
  send: (params: JsonObject | undefined, note: (passage: Passage) => void) => Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  observe("client", request, {}, (span, note) =>
    Effect.withFiber((fiber) => {
      const carrier = fiber.getRef(Instruments).carrierOf(span)
      return send(TraceContext.inject(request.params, carrier, request.replaces), note)
    })
  )

/** Sends a server's own request, in a span if there is a tracer. A trace context in it is that of the hop before. */
export const asked = <A, E>(
  { method, params }: Pick<Request<A>, "method" | "params">,
  send: (params: JsonObject | undefined, note?: (passage: Passage) => void) => Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  Effect.withFiber(({ context }) =>
    isTraced(context) ? sent({ method, params, replaces: true, errorIn: () => undefined }, send) : send(params)
  )

/** Where the span of a request that has arrived belongs. With no parent it starts a trace, whatever its server runs in. */
export const placeOf = (arrival: TraceContext.Arrival): Tracer.SpanOptionsNoTrace => {
  const parent = TraceContext.parentOf(arrival.traceparent)
  return { parent, root: parent === undefined, annotations: Context.make(TraceContext.Arrival, arrival) }
}

/** Serves a request. */
export const served = <A, E>(
  request: Request<A> & Passage,
  arrival: TraceContext.Arrival,
  work: Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  observe("server", request, placeOf(arrival), (_span, note) => {
    note(request)
    return work
  })

/** A request of another library's, with the trace context of the code that is sending it. Other messages stay as they are. */
export const marked = (message: unknown, services: Context.Context<never>): unknown => {
  if (!isTraced(services) || !Predicate.isObject(message) || !("method" in message && "id" in message)) return message
  const { params } = message
  if (params !== undefined && !Predicate.isObject(params)) return message
  return { ...message, params: TraceContext.inject(params, Context.get(services, Instruments).carrierOf(undefined)) }
}
