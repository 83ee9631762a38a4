import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { defaultLimits, type ExchangeTransport, type HttpReply, HttpTransport, Transport, Wrap } from "mcp-negotiate"
import { describe, expect, it, vi } from "vitest"

type Seen = Parameters<HttpTransport.Exchange>[0]

const scripted = (url: string, answer: (request: Seen) => Partial<HttpReply>, options?: HttpTransport.Options) => {
  const seen: Array<Seen> = []
  const exchange = (request: Seen) =>
    Effect.sync(() => (seen.push(request), { status: 200, headers: {}, body: "", ...answer(request) }))
  return { seen, transport: HttpTransport.make(url, { ...options, exchange }) }
}
const post = (transport: ExchangeTransport, headers = {}) =>
  Effect.scoped(transport.exchange({ method: "POST", headers, body: "{}" }))
const run = Effect.runPromise
const url = "https://server.test/mcp"

// No test here may reach the network, even if the transport passes over the exchange or the fetch that it was given.
vi.stubGlobal("fetch", () => Promise.reject(new Error("the global fetch was called")))

describe("an HTTP transport", () => {
  it("takes an HttpClient that its layer is given to add credentials", () => {
    const credentialsOf = (layer: Layer.Layer<Transport>) =>
      (Effect.runSync(Effect.provide(Transport, layer)) as ExchangeTransport).credentials
    expect(credentialsOf(Layer.provide(HttpTransport.layer(url), FetchHttpClient.layer))).toBe(true)
    expect(credentialsOf(HttpTransport.layer(url))).toBe(false)
  })

  it("adds static headers as people type them, under the request's own", async () => {
    const { seen, transport } = scripted(url, () => ({}), { headers: { "X-Key": " secret\n", Accept: "a" } })
    await run(post(transport, { accept: "b" }))
    expect(seen[0]!.headers).toEqual({ "x-key": "secret", accept: "b" })
    expect(transport.credentials).toBe(true)
    expect(HttpTransport.make(url).credentials).toBe(false)
  })

  it("turns a URL's user into a header, and keeps it and the query out of the key", async () => {
    const { seen, transport } = scripted("https://me:p%40ss%@server.test/mcp?key=secret#x", () => ({}))
    await run(post(transport))
    expect(seen[0]!.url.href).toBe(`${url}?key=secret`)
    expect(seen[0]!.headers.authorization).toBe(`Basic ${btoa("me:p@ss%")}`)
    expect(transport.key).toBe(url)
  })

  it.for<[string, Record<string, string>, RegExp]>([
    ["server.test:80/mcp?secret", {}, /http:\/\/ or https:\/\//],
    ["secret", {}, /not a valid URL/],
    [url, { "x-key": "secret\r\nx: y" }, /value of the x-key header/],
    [url, { "Authorization: secret": "" }, /header's name/]
  ])("names what is wrong with %s %j without repeating it", async ([target, headers, cause]) => {
    const { seen, transport } = scripted(target, () => ({}), { headers })
    const error = await run(Effect.flip(post(transport)))
    expect(error).toMatchObject({ kind: "unreachable", message: expect.stringMatching(cause) })
    expect(error.message).not.toContain("secret")
    expect(seen).toEqual([])
  })

  it.for<[number, string, number, number]>([
    [307, "/mcp/", 200, 2],
    [308, "https://server.test/mcp/", 200, 2],
    [307, "https://other.test/mcp/", 307, 1],
    [307, "//other.test/mcp/", 307, 1],
    [307, "http://server.test/mcp/", 307, 1],
    [307, "https://", 307, 1],
    [302, "/mcp/", 302, 1],
    [307, "/mcp", 307, 6]
  ])("given %i to %s, reports %i after %i requests", async ([status, location, reported, requests]) => {
    const { seen, transport } = scripted(url, (it) =>
      it.url.pathname === "/mcp" ? { status, headers: { location } } : {}
    )
    expect((await run(post(transport))).status).toBe(reported)
    expect(seen.map(({ method, body }) => method + body)).toEqual(Array(requests).fill("POST{}"))
  })
})

describe("an HTTP transport on fetch", () => {
  const through = (fetch: typeof globalThis.fetch) =>
    post(HttpTransport.make(`${url}?secret`)).pipe(Effect.provideService(FetchHttpClient.Fetch, fetch))
  const node = (code: string) => new TypeError("fetch failed", { cause: Object.assign(new Error("secret"), { code }) })

  it.for<[string, Error, string]>([
    ["an unknown host", node("ENOTFOUND"), "unreachable"],
    ["a bad certificate", node("DEPTH_ZERO_SELF_SIGNED_CERT"), "unreachable"],
    ["Bun's refusal", Object.assign(new Error("secret"), { code: "ConnectionRefused" }), "unreachable"],
    ["Deno's refusal", new TypeError("error sending request (secret): client error (Connect): tcp"), "unreachable"],
    ["a reset", node("ECONNRESET"), "network"],
    ["a reset whose message quotes a misleading URL", new TypeError("reset (https://a.test/CERT?secret)"), "network"],
    ["a browser's failure", new TypeError("Failed to fetch"), "opaque"]
  ])("reports %s", async ([, thrown, kind]) => {
    const error = await run(Effect.flip(through(() => Promise.reject(thrown))))
    expect(error.kind).toBe(kind)
    expect(JSON.stringify(error) + error.message).not.toContain("secret")
  })

  it("does not call a server unreachable when a browser hides its redirect", async () => {
    const error = await run(Effect.flip(through(async () => Response.error())))
    expect(error).toMatchObject({ kind: "opaque", message: expect.stringContaining("use the final URL") })
  })

  it("opens no span, which would hold the query and the session id", async () => {
    const spans: Array<string> = []
    const tracer = Tracer.make({ span: (options) => (spans.push(options.name), new Tracer.NativeSpan(options)) })
    await run(
      Effect.withTracer(
        through(async () => new Response(null, { status: 202 })),
        tracer
      )
    )
    expect(spans).toEqual([])
  })
})

describe("the HTTP+SSE fallback", () => {
  const hosting = (...events: Array<string>) =>
    scripted(url, ({ method, body }) =>
      method === "GET"
        ? { headers: { "content-type": "text/event-stream" }, body: Stream.rechunk(Stream.fromArray(events), 1) }
        : { status: body === "lost" ? 404 : 202 }
    )
  const open = ({ fallback }: ExchangeTransport) => fallback!.open({ ...defaultLimits, messageBytes: 100 })
  const endpoint = "event: endpoint\ndata: /post?session=secret\n\n"

  it("posts to the endpoint, and loses no message that came with it", async () => {
    const { seen, transport } = hosting(": hi\n\n", `${endpoint}data: 1\n\nevent: ping\ndata: x\n\nda`, "ta: 2\n\n")
    const frames = Effect.flatMap(open(transport), (it) => Effect.andThen(it.send("a"), Stream.runCollect(it.incoming)))
    expect(await run(Effect.scoped(frames))).toEqual(["1", "2"])
    expect(seen[1]).toMatchObject({ method: "POST", body: "a", url: new URL("/post?session=secret", url) })
  })

  it.for([
    ["event: endpoint\ndata: https://other.test/post\n\n", /names no URL on https:\/\/server.test/],
    ["data: 1\n\n", /ended with no endpoint/]
  ] as const)("does not open on %j", async ([events, cause]) => {
    const { seen, transport } = hosting(events)
    expect((await run(Effect.flip(Effect.scoped(open(transport))))).message).toMatch(cause)
    expect(seen).toHaveLength(1)
  })

  it("fails a send that the server refuses", async () => {
    const sent = Effect.flatMap(open(hosting(endpoint).transport), ({ send }) => Effect.flip(send("lost")))
    expect((await run(Effect.scoped(sent))).message).toBe("the server answered a message with 404")
  })

  it("skips the rest of an oversized event, and goes on with the next", async () => {
    const { transport } = hosting(endpoint, `data: ${"x".repeat(5000)}`, "data: smuggled\n", "\ndata: next\n\n")
    const frames = await run(Effect.scoped(Effect.flatMap(open(transport), (it) => Stream.runCollect(it.incoming))))
    expect(frames).toMatchObject([{ _tag: "Oversized" }, "next"])
  })

  it("carries wrapped headers, renewed for each request", async () => {
    const { seen, transport } = hosting(endpoint)
    let token = 0
    const renewing = Wrap.headers(
      transport,
      Effect.sync(() => ({ Authorization: `${++token}` }))
    )
    const wrapped = Wrap.headers(renewing, { tenant: "a" }) as ExchangeTransport
    await run(Effect.scoped(Effect.flatMap(open(wrapped), ({ send }) => Effect.andThen(send("a"), post(wrapped)))))
    expect(seen.map(({ headers }) => `${headers.tenant}${headers.authorization}`)).toEqual(["a1", "a2", "a3"])
    expect(wrapped.credentials).toBe(true)
  })
})

describe("an observer", () => {
  it("sees an exchange without its credentials or session id", async () => {
    const secrets = { "mcp-session-id": "secret", "set-cookie": "secret" }
    const { transport } = scripted(url, () => ({ headers: secrets, body: "reply" }))
    const log: Array<Wrap.Observation> = []
    const observed = Wrap.observe(transport, (seen) => Effect.sync(() => void log.push(seen)))
    const outer = Wrap.headers(observed, { authorization: "secret" }) as ExchangeTransport
    expect((await run(post(outer, { ...secrets, "mcp-method": "ping" }))).headers).toEqual(secrets)
    expect(log).toEqual([
      { _tag: "Request", channel: 1, method: "POST", headers: { "mcp-method": "ping" }, body: "{}" },
      { _tag: "Reply", channel: 1, status: 200, headers: {} },
      { _tag: "Received", channel: 1, frame: "reply" }
    ])
  })
})
