import * as api from "@opentelemetry/api"
import * as Effect from "effect/Effect"
import { Bridge, HttpTransport, Mcp, MessagePortTransport, OpenTelemetry, RpcError } from "mcp-negotiate"
import { ChildProcessTransport, HttpListener } from "mcp-negotiate/node"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "vitest"
import {
  closing,
  info,
  labelled,
  layer,
  listening,
  measurements,
  pathsTo,
  question,
  spans,
  within,
  working
} from "./Traces.ts"

const eras = ["legacy", "modern"] as const
const versions = { modern: "2026-07-28", legacy: "2025-11-25" }
const [traceId, spanId] = ["1".repeat(32), "2".repeat(16)]
const hop = ["CLIENT tools/call a", "SERVER tools/call a"]
const failed = { code: api.SpanStatusCode.ERROR }

/** Runs a call as part of a trace that has come from elsewhere, with state and baggage. */
const arriving = <A>(flags: string, run: () => A) => {
  const carrier = { traceparent: `00-${traceId}-${spanId}-${flags}`, tracestate: "vendor=x", baggage: "tenant=acme" }
  return api.context.with(api.propagation.extract(api.ROOT_CONTEXT, carrier), run)
}

const signal = () => {
  let open = () => {}
  return { opened: new Promise<void>((resolve) => (open = resolve)), open }
}

describe.for(eras.flatMap((era) => ["http", "stream"].map((link) => ({ era, link }))))(
  "$era on $link",
  ({ era, link }) => {
    const connect = async (
      handlers: Mcp.ServerOptions["handlers"] = { "tools/call": working },
      options: Mcp.ClientOptions = {}
    ) => {
      if (link === "http") return closing(await Mcp.connect(await listening({ era, handlers }), { layer, ...options }))
      const { port1, port2 } = new MessageChannel()
      void closing(Mcp.server({ info, era, layer, handlers })).serve(MessagePortTransport.make(port1))
      return closing(await Mcp.connect(MessagePortTransport.make(port2), { layer, ...options }))
    }

    it("concurrent calls each lead from their own active span to their own handler's spans", async () => {
      const names = ["a", "b", "c", "d"]
      const all = signal()
      let arrived = 0
      const client = await within("startup", () =>
        connect({
          "tools/call": async (params) => {
            if (++arrived === names.length) all.open()
            await all.opened
            return working(params)
          }
        })
      )
      await Promise.all(names.map((name) => within(`turn ${name}`, () => client.request("tools/call", { name }))))
      for (const name of names) {
        expect(pathsTo(`work ${name}`)).toEqual([
          [`turn ${name}`, `CLIENT tools/call ${name}`, `SERVER tools/call ${name}`, `work ${name}`]
        ])
      }
      const opening = era === "modern" ? "server/discover" : "initialize"
      expect(pathsTo(`SERVER ${opening}`)).toEqual([
        ["startup", "mcp.negotiate", `CLIENT ${opening}`, `SERVER ${opening}`]
      ])
    })

    it("a call with no span around it starts a trace, whatever the two were started in", async () => {
      const client = await within("startup", () => connect())
      await client.request("tools/call", { name: "a" })
      expect(pathsTo("work a")).toEqual([[...hop, "work a"]])
    })

    it("so does the server for a client that sends no context", async () => {
      const client = await within("startup", () => connect(undefined, { layer: undefined }))
      await client.request("tools/call", { name: "a" })
      expect(pathsTo("work a")).toEqual([["SERVER tools/call a", "work a"]])
    })

    it("spans and durations have the attributes of the conventions", async () => {
      await (await connect()).request("tools/call", { name: "a" })
      const both = {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "a",
        "mcp.protocol.version": versions[era],
        ...(link === "http" && { "network.transport": "tcp", "network.protocol.name": "http" })
      }
      const client = {
        ...both,
        ...(link === "http" && { "server.address": "127.0.0.1", "server.port": expect.any(Number) })
      }
      const id = { "jsonrpc.request.id": expect.stringMatching(/^\d$/) }
      expect(hop.flatMap(labelled).map(({ attributes, status }) => [attributes, status.code])).toEqual([
        [{ ...client, ...id }, api.SpanStatusCode.UNSET],
        [{ ...both, ...id }, api.SpanStatusCode.UNSET]
      ])
      expect(measurements.slice(-2)).toEqual([
        { name: "mcp.server.operation.duration", unit: "s", value: expect.any(Number), attributes: both },
        { name: "mcp.client.operation.duration", unit: "s", value: expect.any(Number), attributes: client }
      ])
    })

    it.for(["01", "00"])("the flags %s, the state and the baggage reach the handler", async (flags) => {
      const client = await connect()
      const result = await arriving(flags, () => client.request("tools/call", { name: "a" }))
      expect(result).toMatchObject({ traceId, traceFlags: Number(flags), state: "vendor=x", baggage: "acme" })
      expect(spans().filter((span) => span.spanContext().traceId === traceId)).toHaveLength(flags === "01" ? 4 : 0)
    })

    it("errors have their type, and no span holds an argument, a result, a message or a session", async () => {
      let secret = "hunter2"
      const client = await connect({
        "tools/call": (_, { session }) => {
          secret = session ?? secret
          return { content: [{ type: "text", text: "hunter2" }], isError: true }
        },
        "prompts/get": () => Promise.reject(new RpcError({ code: -32602, message: "not hunter2", data: "hunter2" })),
        "resources/read": () => ({ contents: [] })
      })
      await client.request("tools/call", { name: "a", arguments: { password: "hunter2" } })
      await client.request("prompts/get", { name: "p" }).catch(() => {})
      await client.request("resources/read", { uri: "db://me:hunter2@host/table?key=hunter2" })
      await client.request("resources/read", { uri: "data:,hunter2" })
      for (const kind of ["CLIENT", "SERVER"]) {
        expect(labelled(`${kind} tools/call a`)).toMatchObject([
          { status: failed, attributes: { "error.type": "tool_error" } }
        ])
        expect(labelled(`${kind} prompts/get p`)).toMatchObject([
          {
            status: failed,
            attributes: { "error.type": "-32602", "rpc.response.status_code": "-32602", "gen_ai.prompt.name": "p" }
          }
        ])
        expect(labelled(`${kind} resources/read`).map(({ attributes }) => attributes["mcp.resource.uri"])).toEqual([
          "db://host/table",
          "data:"
        ])
      }
      const told = JSON.stringify([
        measurements,
        spans().map(({ name, attributes, events, status }) => [name, attributes, events, status])
      ])
      expect(told).not.toContain("hunter2")
      expect(told).not.toContain(secret)
    })

    it.for(["cancelled", "TimedOut"])("a call that ends as %s is cancelled on the server", async (type) => {
      const [controller, started] = [new AbortController(), signal()]
      const server = Mcp.server({
        info,
        era,
        layer,
        handlers: {
          "tools/call": (_, context) => {
            started.open()
            return new Promise((resolve) => context.signal.addEventListener("abort", () => resolve({})))
          }
        }
      })
      const { port1, port2 } = new MessageChannel()
      if (link === "stream") void server.serve(MessagePortTransport.make(port1))
      const target = link === "http" ? (await server.listen(HttpListener)).url : MessagePortTransport.make(port2)
      const client = await Mcp.connect(target, { layer })
      const call = client.request(
        "tools/call",
        { name: "a" },
        { signal: controller.signal, timeout: type === "TimedOut" ? 500 : undefined }
      )
      if (type === "cancelled") void started.opened.then(() => controller.abort())
      await call.catch(() => {})
      await client.close()
      await server.close()
      expect(hop.flatMap(labelled)).toMatchObject([
        { status: failed, attributes: { "error.type": type } },
        { status: failed, attributes: { "error.type": "cancelled" } }
      ])
    })

    it("every round of a call that asks is within the caller's span", async () => {
      const client = await connect(
        { "tools/call": async (params, { ask }) => (await ask({ question }), working(params)) },
        { answers: { "elicitation/create": async () => (await new Promise(setImmediate), { action: "decline" }) } }
      )
      await within("turn", () => client.request("tools/call", { name: "a" }))
      expect(pathsTo("SERVER tools/call a")).toEqual(Array(era === "modern" ? 2 : 1).fill(["turn", ...hop]))
      expect(pathsTo("work a")).toEqual([["turn", ...hop, "work a"]])
      expect(labelled("SERVER elicitation/create")).toHaveLength(era === "modern" ? 0 : 1)
    })

    it("a handler's own call to another server goes on from the handler's span", async () => {
      const next = await connect()
      const client = await connect({
        "tools/call": () => within("step", () => next.request("tools/call", { name: "b" }))
      })
      await client.request("tools/call", { name: "a" })
      expect(pathsTo("work b")).toEqual([[...hop, "step", "CLIENT tools/call b", "SERVER tools/call b", "work b"]])
    })
  }
)

describe("the span of an HTTP exchange", () => {
  const post = (_meta: object, headers: object = {}) => {
    const server = closing(Mcp.server({ info, layer, handlers: { "tools/call": working } }))
    const envelope = {
      "io.modelcontextprotocol/protocolVersion": versions.modern,
      "io.modelcontextprotocol/clientCapabilities": {}
    }
    const request = new Request("http://localhost/mcp", {
      method: "POST",
      headers: {
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
        "mcp-protocol-version": versions.modern,
        "mcp-method": "tools/call",
        "mcp-name": "a",
        ...headers
      },
      body: JSON.stringify({
        jsonrpc: "2.0",
        id: 1,
        method: "tools/call",
        params: { name: "a", _meta: { ...envelope, ..._meta } }
      })
    })
    return within("POST", async () => (await server.fetch(request)).text())
  }

  it("is linked when the request names a parent", async () => {
    await post({ traceparent: `00-${traceId}-${spanId}-01` })
    expect(labelled("SERVER tools/call a")).toMatchObject([
      { parentSpanContext: { traceId, spanId }, links: [{ context: labelled("POST")[0]!.spanContext() }] }
    ])
  })

  it.for([{}, { traceparent: 7, tracestate: {}, baggage: [] }])("is the parent when its _meta is %j", async (meta) => {
    await post(meta)
    expect(pathsTo("work a")).toEqual([["POST", "SERVER tools/call a", "work a"]])
  })

  it("is the parent when it has continued the trace in the headers", async () => {
    await arriving("01", () => post({}, { traceparent: `00-${traceId}-${spanId}-01` }))
    expect(pathsTo("work a")).toEqual([["?", "POST", "SERVER tools/call a", "work a"]])
  })
})

describe.for(eras.flatMap((mode) => eras.map((era) => ({ mode, era }))))(
  "from a $mode client to a $era server",
  ({ mode, era }) => {
    // A client that can answer questions has its calls held by the bridge, in fibers of their own.
    const options = { mode, layer, answers: { "elicitation/create": () => ({ action: "decline" }) } }

    it("a bridge that is traced adds its two spans to the one trace", async () => {
      const url = await listening({ era })
      const bridged = Effect.gen(function* () {
        const bridge = yield* Effect.provide(Bridge.make(), HttpTransport.layer(url))
        const front = yield* HttpListener.listen(bridge)
        return yield* Effect.promise(async () => {
          await using client = await Mcp.connect(front.url, options)
          return await arriving("01", () => within("turn", () => client.request("tools/call", { name: "a" })))
        })
      })
      const result = await Effect.runPromise(Effect.provide(Effect.scoped(bridged), layer))
      expect(result).toMatchObject({ traceId, state: "vendor=x", baggage: "acme" })
      expect(pathsTo("work a")).toEqual([["?", "turn", ...hop, ...hop, "work a"]])
    })

    it("the command's bridge, in a process of its own, passes the trace on as it came", async () => {
      const bin = fileURLToPath(new URL("../../../node/dist/bin.js", import.meta.url))
      const bridge = ChildProcessTransport.make(process.execPath, [bin, "bridge", String(await listening({ era }))])
      const client = closing(await Mcp.connect(bridge, options))
      const result = await arriving("01", () => within("turn", () => client.request("tools/call", { name: "a" })))
      expect(result).toMatchObject({ traceId, state: "vendor=x", baggage: "acme" })
      expect(pathsTo("work a")).toEqual([["?", "turn", ...hop, "work a"]])
      expect(labelled("CLIENT tools/call a")).toMatchObject([{ attributes: { "network.transport": "pipe" } }])
    })
  }
)

it("a subscription that its client ends is no error", async () => {
  const server = Mcp.server({ info, layer, handlers: { "tools/list": () => ({ tools: [] }) } })
  const client = await Mcp.connect((await server.listen(HttpListener)).url, { layer })
  await (await client.listen({ toolsListChanged: true })).return?.()
  await client.close()
  await server.close()
  const both = ["CLIENT subscriptions/listen", "SERVER subscriptions/listen"].flatMap(labelled)
  expect(both.map(({ status }) => status.code)).toEqual([api.SpanStatusCode.UNSET, api.SpanStatusCode.UNSET])
})

it("an API with no provider makes up no trace context", async () => {
  const silent = new api.ProxyTracerProvider()
  const trace = Object.assign(Object.create(api.trace), { getTracer: () => silent.getTracer("none") })
  const url = await listening({ layer: undefined, era: "legacy", handlers: { echo: (params) => ({ params }) } })
  const client = closing(await Mcp.connect(url, { layer: OpenTelemetry.layer({ ...api, trace }) }))
  expect(await client.request("echo", {})).toEqual({ params: {} })
})

it.for(["tenant=%", "tenant=\ud800", `tenant=${"x".repeat(9000)}`])(
  "broken baggage fails no request (%#)",
  async (baggage) => {
    const next = closing(await Mcp.connect(await listening({}), { layer }))
    const url = await listening({ handlers: { "tools/call": () => next.request("tools/call", { name: "b" }) } })
    const _meta = { traceparent: `00-${traceId}-${spanId}-01`, baggage }
    const client = closing(await Mcp.connect(url))
    expect(await client.request("tools/call", { name: "a", _meta })).toMatchObject({ traceId })
  }
)
