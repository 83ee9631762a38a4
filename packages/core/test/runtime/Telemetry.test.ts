import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { Client, HttpTransport, Server } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"
import { describe, expect, it } from "vitest"

const [traceId, spanId] = ["1".repeat(32), "2".repeat(16)]
const traceparent = `00-${traceId}-${spanId}-01`
const versions = { modern: "2026-07-28", legacy: "2025-11-25" }

/** Runs a program, and gives its value, its spans, and its counters' series. */
const observed = async <A>(program: Effect.Effect<A, unknown, Scope.Scope>) => {
  const spans: Array<Tracer.NativeSpan> = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1]! })
  const [value, metrics] = await Effect.all([Effect.scoped(program), Metric.snapshot]).pipe(
    Effect.withTracer(tracer),
    Effect.provideService(Metric.MetricRegistry, new Map()),
    Effect.runPromise
  )
  const series = (id: string) =>
    metrics.filter((metric) => metric.id === id).map(({ attributes, state }) => ({ ...attributes, ...state }))
  return { value, spans, series, named: (name: string) => spans.filter((span) => span.name === name) }
}

/** A client of a server whose "whose" method reports the span that it runs in. */
const connect = Effect.fnUntraced(function* (era: "modern" | "legacy", options: Client.Options = {}, headers = {}) {
  const whose: Server.Handler = (_, { session }) =>
    Effect.match(Effect.currentSpan, {
      onSuccess: ({ traceId, parent }) => ({ session, traceId, parent: parent._tag === "Some" && parent.value.spanId }),
      onFailure: () => ({ traceId: null })
    })
  const server = yield* Server.make({ info: { name: "s", version: "1" }, era, handlers: { whose } })
  const { url } = yield* HttpListener.listen(server)
  return yield* Effect.provide(Client.make(options), HttpTransport.layer(url, { headers }))
})

describe.for(["modern", "legacy"] as const)("with a %s server", (era) => {
  const version = versions[era]
  const rule = era === "modern" ? "probe.discovered" : "initialize.accepted"
  const ask = (params = {}, headers = {}) =>
    Effect.flatMap(connect(era, {}, headers), (client) => client.request("whose", params))

  it("the caller's span is the parent of the negotiation's and of the handler's", async () => {
    const { value, named, spans } = await observed(
      Effect.flatMap(connect(era), (client) => Effect.withSpan(client.request("whose"), "caller"))
    )
    const [caller] = named("caller")
    expect(value).toMatchObject({ traceId: caller!.traceId, parent: caller!.spanId })
    const attributes = { "mcp.era": era, "mcp.protocol.version": version }
    expect(named("mcp.negotiate").map((span) => [span.traceId, Object.fromEntries(span.attributes)])).toEqual([
      [caller!.traceId, { ...attributes, "mcp.rule": rule }]
    ])
    expect(named("mcp.serve").map((span) => Object.fromEntries(span.attributes))).toMatchObject([
      { ...attributes, "mcp.method.name": era === "modern" ? "server/discover" : "initialize" },
      { ...attributes, "mcp.method.name": "whose" }
    ])
    expect(spans.map(({ status }) => status._tag)).not.toContain("Started")
    expect(spans.flatMap((span) => [...span.attributes.values()]).join()).not.toContain(value.session ?? "no session")
  })

  it("an HTTP traceparent counts unless _meta has a well-formed one", async () => {
    const parentOf = async (inMeta?: string) =>
      (await observed(ask({ _meta: { traceparent: inMeta } }, { traceparent }))).value
    expect(await parentOf()).toMatchObject({ traceId, parent: spanId })
    expect(await parentOf("nonsense")).toMatchObject({ traceId, parent: spanId })
    expect(await parentOf(`00-${traceId}-${"3".repeat(16)}-01`)).toMatchObject({ parent: "3".repeat(16) })
  })

  it.for([undefined, 7, "00-zz", `00-${"0".repeat(32)}-${spanId}-01`, `00-${traceId}-${"0".repeat(16)}-01`])(
    "a request with the traceparent %j is served without a span",
    async (bad) => expect((await observed(ask({ _meta: { traceparent: bad } }))).value).toMatchObject({ traceId: null })
  )

  it("both sides count by era, version and rule", async () => {
    const { series } = await observed(
      Effect.flatMap(connect(era), (client) => Effect.replicateEffect(client.request("whose"), 3))
    )
    expect(series("mcp_client_negotiations")).toMatchObject([{ era, version, rule, count: 1 }])
    const served = series("mcp_server_messages").filter((one) => one.era === era && one.version === version)
    // The opening, `notifications/initialized` in a session, and the three calls.
    expect(served.reduce((sum, one) => sum + Number(one.count), 0)).toBe(era === "modern" ? 4 : 5)
  })
})

it("a failed negotiation is counted, and a peer's version makes no new series", async () => {
  const { series, named } = await observed(
    Effect.flatMap(connect("modern", { mode: "2099-01-01" }), (client) => Effect.flip(client.discover))
  )
  expect(series("mcp_client_negotiations")).toMatchObject([{ era: "none", version: "none", count: 1 }])
  expect(series("mcp_server_messages")).toMatchObject([{ era: "none", version: "none", count: 1 }])
  expect(named("mcp.negotiate")).toMatchObject([{ status: { exit: { _tag: "Failure" } } }])
})
