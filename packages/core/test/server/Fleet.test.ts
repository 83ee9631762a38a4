import * as Effect from "effect/Effect"
import { Fleet, type Headers, type HttpOptions } from "mcp-negotiate"
import { expect, test } from "vitest"
import { _meta, initialize, mirrored, quiet, request, run, serverOf } from "./Raw.ts"

const saying = (name: string) => serverOf({ handlers: { name: () => Effect.succeed({ name }) } })

const fleetOf = Effect.fnUntraced(function* (names: Array<string>, http?: HttpOptions, memoryBytes?: number) {
  const fleet = yield* Fleet.make({
    servers: Object.fromEntries(names.map((name) => [name, saying(name)])),
    memoryBytes,
    metrics: (memory) => Effect.succeed(JSON.stringify(memory))
  })
  const { handle } = fleet.http(http)
  const ask = Effect.fnUntraced(function* (
    url: string,
    headers: Headers = {},
    message?: unknown,
    method = message ? "POST" : "GET"
  ) {
    const seen = { status: 0, headers: {} as Headers, text: "" }
    const all = { host: "localhost", "content-type": "application/json", ...headers }
    const responder: Parameters<typeof handle>[1] = {
      reply: (status, headers, text) => void Object.assign(seen, { status, headers, text }),
      stream: () => (text) => Effect.sync(() => void (seen.text += text))
    }
    yield* Effect.forkScoped(handle({ method, url, headers: all, body: JSON.stringify(message) ?? "" }, responder))
    return yield* Effect.as(quiet, seen)
  })
  const call = (url: string, method: string, params = {}) =>
    ask(url, mirrored(method), request(1, method, { ...params, _meta }))
  return { fleet, ask, call }
})

test.each([
  ["old one", "/old%20one/mcp"],
  ["old one", "/old%20one/mcp/?a=b"],
  ["a/b", "/a%2fb/mcp"],
  ["@scope:é (x)", "/@scope:%c3%a9%20%28x%29/mcp"],
  ["100%25", "/100%2525/mcp"],
  ["__proto__", "/__proto__/mcp"],
  ["metrics", "/metrics/mcp"],
  ["", "/mcp"]
])("the server %j is reached at %s", (name, url) =>
  run(function* () {
    const { call } = yield* fleetOf(["a", "100%", name])
    expect(JSON.parse((yield* call(url, "name")).text).result.name).toBe(name)
  })
)

test.each(["/", "/mcp", "/a/b/mcp", "/A/mcp", "/%/mcp", "/<name>/mcp", "/constructor/mcp"])("nothing is at %s", (url) =>
  run(function* () {
    const { call } = yield* fleetOf(["a", "a/b"])
    expect(yield* call(url, "name")).toMatchObject({ status: 404, text: expect.stringContaining("/<name>/mcp") })
  })
)

test("a session is known only to its own server", () =>
  run(function* () {
    const { ask } = yield* fleetOf(["a", "b"])
    const session = { "mcp-session-id": (yield* ask("/a/mcp", {}, initialize())).headers["mcp-session-id"] }
    expect((yield* ask("/b/mcp", session, request(1, "name"))).status).toBe(404)
    expect((yield* ask("/a/mcp", session, request(1, "name"))).status).toBe(200)
  }))

test("HTTP+SSE names the server's own path", () =>
  run(function* () {
    const { ask } = yield* fleetOf(["a b"], { sse: true, path: "/tools" })
    expect((yield* ask("/a%20b/tools")).text).toContain("data: /a%20b/tools?sessionId=")
  }))

test("what one server holds leaves less for another", () =>
  run(function* () {
    const { ask, call } = yield* fleetOf(["a", "b"], {}, 4_000_000)
    const params = { text: "x".repeat(500_000) }
    expect((yield* call("/b/mcp", "echo", params)).status).toBe(200)
    for (const _ of Array(4)) yield* call("/a/mcp", "wait", params)
    expect((yield* call("/b/mcp", "echo", params)).status).toBe(429)
    expect(JSON.parse((yield* ask("/metrics")).text)).toEqual({
      limit: 4_000_000,
      used: expect.toSatisfy((used) => used > 2e6)
    })
  }))

test("health asks nothing of its caller, and metrics ask what a server does", () =>
  run(function* () {
    const authorize: HttpOptions["authorize"] = ({ authorization }) =>
      Effect.succeed(authorization === "ok" ? { name: "operator" } : undefined)
    const { ask } = yield* fleetOf(["a"], { authorize })
    const foreign = [{ host: "elsewhere" }, { origin: "https://elsewhere" }]
    for (const headers of [{}, ...foreign])
      expect(yield* ask("/healthz", headers)).toMatchObject({ status: 200, text: "ok\n" })
    expect(yield* ask("/metrics")).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } })
    for (const headers of foreign)
      expect((yield* ask("/metrics", { ...headers, authorization: "ok" })).status).toBe(403)
    expect((yield* ask("/metrics", { authorization: "ok" })).headers["content-type"]).toContain("version=0.0.4")
    for (const url of ["/healthz", "/metrics"]) expect((yield* ask(url, { authorization: "ok" }, {})).status).toBe(405)
  }))

test("while one server drains its last call, health is 503 and no server takes a new one", () =>
  run(function* () {
    const { fleet, ask, call } = yield* fleetOf(["a", "b"])
    yield* call("/a/mcp", "wait")
    const draining = yield* Effect.forkScoped(fleet.drain)
    yield* quiet
    expect([(yield* ask("/healthz")).status, (yield* call("/b/mcp", "name")).status]).toEqual([503, 503])
    expect(draining.pollUnsafe()).toBeUndefined()
  }))
