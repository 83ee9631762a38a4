/** An application's OpenTelemetry, registered for the file that imports this, with all that it has been told. */
import * as api from "@opentelemetry/api"
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  type ReadableSpan,
  SimpleSpanProcessor
} from "@opentelemetry/sdk-trace-node"
import { Mcp, OpenTelemetry } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"
import { beforeEach, onTestFinished } from "vitest"

const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()

export const measurements: Array<{ name: string; unit?: string; value: number; attributes: api.Attributes }> = []
api.metrics.setGlobalMeterProvider({
  getMeter: () =>
    Object.assign(Object.create(api.createNoopMeter()), {
      createHistogram: (name: string, { unit }: api.MetricOptions) => ({
        record: (value: number, attributes: api.Attributes) => measurements.push({ name, unit, value, attributes })
      })
    })
})

beforeEach(() => {
  exporter.reset()
  measurements.length = 0
})

export const tracer = api.trace.getTracer("application")
export const layer = OpenTelemetry.layer(api)
export const info = { name: "traced", version: "1" }
export const spans = () => exporter.getFinishedSpans()

export const within = <A>(name: string, run: () => Promise<A>) =>
  tracer.startActiveSpan(name, (span) => run().finally(() => span.end()))

const labelOf = ({ kind, name }: ReadableSpan) =>
  kind === api.SpanKind.INTERNAL ? name : `${api.SpanKind[kind]} ${name}`

export const labelled = (label: string) => spans().filter((span) => labelOf(span) === label)

/** The spans from the root of its trace down to this one. */
export const pathOf = (span: ReadableSpan): Array<string> => {
  const { parentSpanContext: above } = span
  if (above === undefined) return [labelOf(span)]
  const parent = spans().find((it) => it.spanContext().spanId === above.spanId)
  return [...(parent?.spanContext().traceId === span.spanContext().traceId ? pathOf(parent) : ["?"]), labelOf(span)]
}

export const pathsTo = (label: string) => labelled(label).map(pathOf)

export const closing = <A extends { close(): Promise<void> }>(resource: A) => {
  onTestFinished(() => resource.close())
  return resource
}

/** A tool that does some work in a span of the application's, after an await. */
export const working = async ({ name }: { name?: unknown }) => {
  await new Promise(setImmediate)
  tracer.startSpan(`work ${String(name)}`).end()
  const baggage = api.propagation.getActiveBaggage()?.getEntry("tenant")?.value
  const current = api.trace.getActiveSpan()?.spanContext()
  return { content: [], baggage, state: current?.traceState?.serialize(), ...current, traceState: undefined }
}

export const listening = async (options: Partial<Mcp.ServerOptions>) =>
  (await closing(Mcp.server({ info, layer, handlers: { "tools/call": working }, ...options })).listen(HttpListener)).url

export const question = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: {} } }
}
