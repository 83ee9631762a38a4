import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { Bridge, Client, HttpTransport, type JsonObject, RpcError, Server } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"
import { describe, expect, it } from "vitest"
import * as Pair from "../Pair.ts"

const [traceId, spanId] = ["1".repeat(32), "2".repeat(16)]
const traceparent = `00-${traceId}-${spanId}-01`
const { info } = Pair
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
  const fail = () => Effect.fail(new RpcError({ code: -32602, message: "hunter2" }))
  const server = yield* Server.make({ info, era, handlers: { whose, fail } })
  const { url } = yield* HttpListener.listen(server)
  return yield* Effect.provide(Client.make(options), HttpTransport.layer(url, { headers }))
})

describe.for(["modern", "legacy"] as const)("with a %s server", (era) => {
  const version = versions[era]
  const rule = era === "modern" ? "probe.discovered" : "initialize.accepted"
  const ask = (params = {}, headers = {}) =>
    Effect.flatMap(connect(era, {}, headers), (client) => client.request("whose", params))

  it("the caller's span is above the negotiation's and the handler's", async () => {
    const { value, named, spans } = await observed(
      Effect.flatMap(connect(era), (client) => Effect.withSpan(client.request("whose"), "caller"))
    )
    const [caller] = named("caller")
    const [sent] = named("whose")
    expect(sent).toMatchObject({ kind: "client", parent: { value: { spanId: caller!.spanId } } })
    expect(value).toMatchObject({ traceId: caller!.traceId, parent: sent!.spanId })
    expect(named("mcp.serve").at(-1)).toMatchObject({ kind: "server", parent: { value: { spanId: sent!.spanId } } })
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
    "a request with the traceparent %j starts a trace, and has no span at all without a tracer",
    async (bad) => {
      const asking = ask({ _meta: { traceparent: bad } })
      const { value, named } = await observed(Effect.withSpan(asking, "main"))
      expect(value).toMatchObject({ traceId: expect.any(String), parent: false })
      expect(named("mcp.serve").map((span) => span.attributes.get("mcp.method.name"))).not.toContain("whose")
      expect(await Effect.runPromise(Effect.scoped(asking))).toMatchObject({ traceId: null })
    }
  )

  it("with no tracer the caller's span is the handler's parent, and no duration is kept", async () => {
    const program = Effect.all([ask(), Effect.currentSpan, Metric.snapshot]).pipe(
      Effect.withSpan("caller"),
      Effect.scoped,
      Effect.provideService(Metric.MetricRegistry, new Map())
    )
    const [value, caller, metrics] = await Effect.runPromise(program)
    expect(value).toMatchObject({ traceId: caller.traceId, parent: caller.spanId })
    expect(metrics.map(({ id }) => id).join()).not.toContain("duration")
  })

  it("a failure ends its spans with its code and without its message", async () => {
    const { named, series } = await observed(
      Effect.flatMap(connect(era), (client) => Effect.flip(client.request("fail")))
    )
    const causes = [...named("fail"), named("mcp.serve").at(-1)!].map(({ status }) =>
      JSON.stringify("exit" in status && status.exit)
    )
    expect(causes).toEqual(Array(3).fill(expect.stringMatching(/Failure.*-32602/)))
    expect(causes.join()).not.toContain("hunter2")
    for (const role of ["client", "server"]) {
      expect(series(`mcp.${role}.operation.duration`).at(-1)).toMatchObject({
        "mcp.method.name": "fail",
        "error.type": "-32602",
        unit: "s",
        count: 1
      })
    }
  })

  describe.for(["modern", "legacy"] as const)("through a bridge, for a %s client", (mode) => {
    const context = { traceparent, tracestate: "b=2, a=1", baggage: "tenant=acme;p" }
    const bridged = Effect.fnUntraced(function* (params: JsonObject, headers = {}) {
      const handlers = { "tools/call": ({ _meta }: JsonObject) => Effect.succeed({ content: [], got: _meta }) }
      const behind = yield* HttpListener.listen(yield* Server.make({ info, era, handlers }))
      const { url } = yield* HttpListener.listen(yield* Effect.provide(Bridge.make(), HttpTransport.layer(behind.url)))
      const options = { mode, capabilities: { elicitation: {} } }
      const client = yield* Effect.provide(Client.make(options), HttpTransport.layer(url, { headers }))
      return (yield* client.request("tools/call", { name: "a", ...params })).got as typeof context
    })

    it("with no tracer the trace context goes on unchanged", async () => {
      expect(await Effect.runPromise(Effect.scoped(bridged({ _meta: context })))).toMatchObject(context)
      expect(await Effect.runPromise(Effect.scoped(bridged({}, { traceparent })))).toMatchObject({ traceparent })
    })

    it.for(["_meta", "headers"])("with one, what came in %s goes on under the bridge's span", async (place) => {
      const given =
        place === "_meta" ? bridged({ _meta: context }) : bridged({ _meta: { traceparent: undefined } }, context)
      const { value, named } = await observed(given)
      const [, served, forwarded] = named("tools/call a")
      expect([served!.parent, forwarded!.parent]).toMatchObject([
        { value: { spanId } },
        { value: { spanId: served!.spanId } }
      ])
      expect(value).toMatchObject({ ...context, traceparent: `00-${traceId}-${forwarded!.spanId}-01` })
    })
  })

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

describe("a peer that invents", () => {
  const link = { era: "modern", link: "stream" }
  const tool: Server.Handler = ({ name }) => Effect.succeed({ content: [], isError: name !== "real" })

  it("methods and tools makes few and short names, and crowds out no tool that works", async () => {
    const { spans, series } = await observed(
      Effect.gen(function* () {
        const { client } = yield* Pair.connect(link, { handlers: { "tools/call": tool } })
        for (let count = 0; count < 300; count++) {
          yield* client.request("tools/call", { name: `${count}${"x".repeat(5000)}` })
          yield* Effect.ignore(client.request(`${count}${"x".repeat(5000)}`))
        }
        yield* Effect.replicateEffect(client.request("tools/call", { name: "real" }), 2)
      })
    )
    const served = spans.filter(({ kind, name }) => kind === "server" && name !== "mcp.serve")
    expect(new Set(served.map(({ name }) => name)).size).toBeLessThan(110)
    expect(series("mcp.server.operation.duration").length).toBeLessThan(110)
    expect(served.slice(-3).map(({ name }) => name)).toEqual(["_OTHER", "tools/call", "tools/call real"])
    const texts = spans.flatMap(({ name, attributes }) => [name, ...attributes.values()].map(String))
    expect(Math.max(...texts.map(({ length }) => length))).toBeLessThan(150)
  })

  it("error codes fills only the room for failures", async () => {
    let code = 0
    const { series } = await observed(
      Effect.gen(function* () {
        const handlers = { "tools/call": tool, fail: () => Effect.fail(new RpcError({ code: ++code, message: "" })) }
        const { client } = yield* Pair.connect(link, { handlers })
        yield* Effect.replicateEffect(Effect.ignore(client.request("fail")), 1100)
        yield* client.request("tools/call", { name: "real" })
      })
    )
    expect(series("mcp.client.operation.duration").slice(-2)).toMatchObject([
      { "otel.metric.overflow": "true", count: 100 },
      { "gen_ai.tool.name": "real", count: 1 }
    ])
  })
})
