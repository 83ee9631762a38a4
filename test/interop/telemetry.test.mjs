// An application on the official SDK and OpenTelemetry gets one trace through the bridges that run in its process.
import * as api from "@opentelemetry/api"
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node"
import { OpenTelemetry, Sdk } from "../../packages/core/dist/index.js"
import { HttpListener } from "../../packages/node/dist/index.js"
import assert from "node:assert/strict"
import { test } from "node:test"
import { Client } from "sdk-1.32/client/index.js"
import { McpServer } from "sdk-1.32/server/mcp.js"

const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
const tracer = api.trace.getTracer("application")
const layer = OpenTelemetry.layer(api)
const info = { name: "traced", version: "1" }

const pathOf = (span) => {
  const parent = exporter.getFinishedSpans().find((it) => it.spanContext().spanId === span.parentSpanContext?.spanId)
  return [...(parent ? pathOf(parent) : []), `${api.SpanKind[span.kind]} ${span.name}`]
}

for (const mode of ["legacy", "modern"]) {
  void test(`concurrent calls of a 1.x client reach a 1.x server's tools in their own traces, over a ${mode} hop`, async (t) => {
    exporter.reset()
    const names = ["a", "b", "c"]
    const all = Promise.withResolvers()
    let arrived = 0
    const create = () => {
      const made = new McpServer(info)
      for (const name of names) {
        made.registerTool(name, {}, async () => {
          if (++arrived === names.length) all.resolve()
          await all.promise
          tracer.startSpan(`work ${name}`).end()
          return { content: [] }
        })
      }
      return made
    }
    const server = Sdk.server(create, { layer })
    const client = new Client(info)
    t.after(() => client.close().then(() => server.close()))
    await client.connect(Sdk.transport((await server.listen(HttpListener)).url, { layer, upstream: { mode } }))
    await Promise.all(
      names.map((name) =>
        tracer.startActiveSpan(`turn ${name}`, (span) => client.callTool({ name }).finally(() => span.end()))
      )
    )
    for (const name of names) {
      const bridge = [`SERVER tools/call ${name}`, `CLIENT tools/call ${name}`]
      const work = exporter.getFinishedSpans().find((span) => span.name === `work ${name}`)
      assert.deepEqual(pathOf(work), [`INTERNAL turn ${name}`, ...bridge, ...bridge, `INTERNAL work ${name}`])
    }
  })
}
