/** Every rule of the two admission machines, fired by a real server and seen on the wire. */
import * as Effect from "effect/Effect"
import { type HttpOptions, type Server, SessionStore } from "mcp-negotiate"
import { Admission, HttpAdmission } from "mcp-negotiate/machines"
import { beforeEach, expect, test, vi } from "vitest"
import {
  _meta,
  batching,
  cancel,
  httpOf,
  initialize,
  mirrored,
  notification,
  pass,
  quiet,
  refusal,
  request,
  run,
  serverOf,
  streamOf,
  unnamed
} from "./Raw.ts"

const fired = vi.hoisted(() => new Set<string>())
vi.mock(import("../../src/machines/Rule.ts"), async (original) => {
  const module = await original()
  const firstMatch: typeof module.firstMatch = (rules, input) => {
    const rule = module.firstMatch(rules, input)
    fired.add(rule.id)
    return rule
  }
  return { ...module, firstMatch }
})
beforeEach(() => fired.clear())

const covered = new Set<string>()

/** A test that must fire these rules, on a server with these options. */
const firing = (
  rules: string,
  name: string,
  { http, ...options }: Partial<Server.Options> & { readonly http?: HttpOptions },
  body: (rig: ReturnType<typeof httpOf> & { readonly server: Server.Server }) => ReturnType<Parameters<typeof run>[0]>
) => {
  for (const rule of rules.split(" ")) covered.add(rule)
  test(`${rules}: ${name}`, () =>
    run(function* () {
      const server = yield* serverOf(options)
      yield* body({ server, ...httpOf(server, http) })
      expect([...fired]).toEqual(expect.arrayContaining(rules.split(" ")))
    }))
}

const refused = (status: number, id: unknown, code: number, text?: string) => ({
  status,
  messages: [id === undefined ? unnamed(code, text) : { id, ...refusal(code, text) }]
})
const json = { "content-type": "application/json" }
const wait = (id: number) => request(id, "wait")
const response = (id: unknown, result: unknown) => ({ jsonrpc: "2.0", id, result })

firing("frame.cancel", "a stream's cancellation needs no version and no session", {}, function* ({ server }) {
  const stream = yield* streamOf(server)
  yield* stream.send(request(1, "wait", { _meta }), cancel(1))
  expect(yield* stream.send(request(1, "echo", { _meta }))).toMatchObject([{ id: 1, result: {} }])
})

firing("frame.batch frame.unbatchable", "a batch is served, but not a handshake in it", {}, function* ({ post, open }) {
  const { messages } = yield* post([request(1, "echo"), initialize()], yield* open(batching))
  expect(messages).toMatchObject([
    [
      { id: 1, result: {} },
      { id: "hello", ...refusal(-32600, "part of a batch") }
    ]
  ])
})

firing("frame.response", "a response reaches its question", {}, function* ({ post, open }) {
  const session = yield* open()
  const call = yield* post(request(7, "ask"), session)
  expect(yield* post(response(1, { roots: [] }), session)).toMatchObject({ status: 202 })
  expect(call.messages.at(-1)).toMatchObject({ id: 7, result: { roots: { roots: [] } } })
})

firing("frame.broken-response", "a broken response fails its question", {}, function* ({ post, open }) {
  const session = yield* open()
  const call = yield* post(request(7, "ask"), session)
  expect(yield* post(response(1, "text"), session)).toMatchObject(refused(400, undefined, -32600))
  expect(call.messages.at(-1)).toMatchObject({ id: 7, ...refusal(-32603, "could not be read") })
})

firing("frame.invalid", "only size gets 413", { limits: { messageBytes: 500 } }, function* ({ post }) {
  expect(yield* post("{")).toMatchObject(refused(400, null, -32700))
  expect(yield* post(request(1, "echo", { text: "x".repeat(500) }))).toMatchObject(refused(413, 1, -32600))
})

firing("frame.modern-only", "there are no modern responses or batches", { era: "modern" }, function* ({ post }) {
  expect(yield* post(response(1, {}))).toMatchObject(refused(400, undefined, -32600, "sends no responses"))
  expect(yield* post([wait(1)])).toMatchObject(refused(400, undefined, -32600, "sends no batches"))
})

firing("request.draining handshake.draining http.draining", "nothing starts in a shutdown", {}, function* (rig) {
  const session = yield* rig.open()
  yield* rig.server.drain
  expect(yield* rig.post(wait(1), session)).toMatchObject(refused(503, 1, -32603, "did not run"))
  expect(yield* rig.post(initialize())).toMatchObject(refused(503, "hello", -32603, "did not run"))
  expect(yield* rig.exchange("GET", session)).toMatchObject(refused(503, null, -32603, "shutting down"))
})

firing(
  "request.in-session request.too-many notification.cancel",
  "a session's request keeps its place after a disconnect, until it is cancelled",
  { limits: { inFlight: 1 } },
  function* ({ post, open }) {
    const session = yield* open()
    yield* (yield* post(wait(1), session)).hangUp
    expect(yield* post(wait(2), session)).toMatchObject(refused(429, 2, -32603, "inFlight"))
    yield* post(cancel(1), session)
    expect(yield* post(request(1, "echo"), session)).toMatchObject({ status: 200, messages: [{ result: {} }] })
  }
)

firing("request.duplicate", "one POST cannot use an id twice", {}, function* ({ post, open }) {
  const session = yield* open(batching)
  const batch = yield* post([wait(1), request(1, "echo")], session)
  yield* post(cancel(1), session)
  expect(batch.messages).toMatchObject([[{ id: null, ...refusal(-32600, "already in flight") }]])
})

firing(
  "memory.room memory.full memory.never memory.ran memory.wait",
  "a budget refuses what did not run, and says so of what did",
  { limits: { memoryBytes: 4e6 }, handlers: { large: () => Effect.succeed({ text: "x".repeat(1e6) }) } },
  function* ({ server, post }) {
    const send = (method: string, length = 0) =>
      post(request(1, method, { _meta, text: "x".repeat(length) }), mirrored(method))
    expect(yield* send("echo", 2e6)).toMatchObject(refused(413, 1, -32600, "memoryBytes limit of 4000000"))
    yield* send("wait", 1e6)
    expect(yield* send("echo", 1e6)).toMatchObject(refused(429, 1, -32603, "did not run"))
    expect(yield* send("large")).toMatchObject(refused(200, 1, -32603, "request ran"))
    const listen = "subscriptions/listen"
    const stream = yield* post(
      request(1, listen, { _meta, notifications: { toolsListChanged: true } }),
      mirrored(listen)
    )
    yield* server.publish("notifications/tools/list_changed", { text: "x".repeat(5e5) })
    yield* pass(5000)
    expect(stream.messages.at(-1)).toMatchObject(refusal(-32603, "memoryBytes limit"))
  }
)

firing(
  "memory.share",
  "a client that holds little is served past the line",
  { limits: { memoryBytes: 8e6 } },
  function* (rig) {
    yield* rig.post(request(1, "wait", { _meta, text: "x".repeat(2.65e6) }), mirrored("wait"))
    const stream = yield* streamOf(rig.server)
    expect(yield* stream.send(request(1, "echo", { _meta, text: "x".repeat(4e4) }))).toMatchObject([{ result: {} }])
  }
)

firing(
  "http.post frame.call request.run notification.stray-cancel",
  "a modern request on HTTP is not cancelled by its id",
  {},
  function* ({ post }) {
    const call = yield* post(request(1, "wait", { _meta }), mirrored("wait"))
    expect(yield* post(cancel(1), mirrored("notifications/cancelled"))).toMatchObject({ status: 202 })
    expect(call.over).toBe(false)
  }
)

firing("http.post", "a client that takes only JSON cannot subscribe", {}, function* ({ post }) {
  const listen = request(1, "subscriptions/listen", { _meta, notifications: {} })
  const reply = yield* post(listen, { ...mirrored(listen.method), accept: "application/json" })
  expect(reply).toMatchObject(refused(200, 1, -32600, "text/event-stream"))
})

firing(
  "notification.initialized notification.hear notification.too-many",
  "the user's listener gets all but the handshake's, up to the limit",
  { limits: { inFlight: 1 }, onNotification: () => Effect.never },
  function* ({ post, open }) {
    const session = yield* open()
    expect(yield* post(notification("notifications/initialized"), session)).toMatchObject({ status: 202 })
    expect(yield* post(notification("slow"), session)).toMatchObject({ over: false })
    expect(yield* post(notification("slow"), session)).toMatchObject(refused(429, undefined, -32603, "inFlight"))
  }
)

firing(
  "handshake.keep handshake.full http.delete",
  "a session holds its place until it is deleted",
  { limits: { sessions: 1 } },
  function* ({ post, open, exchange }) {
    const session = yield* open()
    expect(yield* post(initialize())).toMatchObject(refused(503, "hello", -32603, "sessions limit"))
    expect(yield* exchange("DELETE", session)).toMatchObject({ status: 204 })
    expect(yield* post(initialize())).toMatchObject({ status: 200 })
  }
)

firing(
  "handshake.failed",
  "a result that is too large to send leaves no session",
  { limits: { sessions: 1, messageBytes: 500 }, instructions: "x".repeat(500) },
  function* ({ post }) {
    for (const reply of [yield* post(initialize()), yield* post(initialize())]) {
      expect(reply).toMatchObject(refused(200, "hello", -32603, "messageBytes"))
      expect(reply.headers).not.toHaveProperty("mcp-session-id")
    }
  }
)

firing("http.host http.origin http.path http.content-type", "each names its cause", {}, function* ({ post, exchange }) {
  expect(yield* post(wait(1), { host: "other.test" })).toMatchObject(refused(403, null, -32600, "allowedHosts"))
  expect(yield* post(wait(1), { origin: "https://other.test" })).toMatchObject(refused(403, null, -32600, "cors"))
  expect(yield* exchange("POST", json, "", "/other")).toMatchObject(refused(404, null, -32600, "/mcp"))
  expect(yield* exchange("POST")).toMatchObject(refused(415, null, -32600, "application/json"))
})

const authenticate: HttpOptions["authenticate"] = ({ authorization }) =>
  authorization === undefined
    ? Effect.fail({ status: 401, message: "Who?", challenge: "Bearer" })
    : Effect.succeed(authorization)

firing(
  "http.preflight http.authenticate http.denied",
  "only a preflight needs no credentials",
  { http: { authenticate, cors: "any" } },
  function* ({ exchange }) {
    expect(yield* exchange("OPTIONS", { origin: "https://app.test" })).toMatchObject({ status: 204 })
    expect(yield* exchange("OPTIONS")).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } })
  }
)

firing("http.get http.post-only http.method", "GET is for legacy sessions", {}, function* ({ exchange, open }) {
  expect(yield* exchange("GET", yield* open())).toMatchObject({ status: 200, over: false })
  expect(yield* exchange("GET", mirrored("any"))).toMatchObject({ status: 405, headers: { allow: "POST" } })
  expect(yield* exchange("PUT")).toMatchObject({ status: 405, headers: { allow: "POST, GET, DELETE" } })
})

firing(
  "http.sse.open http.sse.full http.sse.post http.sse.unknown",
  "an HTTP+SSE stream is its caller's alone, for as long as it is open",
  { limits: { sessions: 1 } },
  function* ({ server }) {
    const endpoint = server.http({ sse: true, authenticate })
    const { exchange } = httpOf({ ...server, http: () => endpoint })
    const chunks: Array<string> = []
    const stream = yield* Effect.forkScoped(
      endpoint.handle(
        { method: "GET", url: "/mcp", headers: { host: "localhost", authorization: "ada" }, body: "" },
        { reply: () => {}, stream: () => (chunk) => Effect.sync(() => void chunks.push(chunk)) }
      )
    )
    yield* quiet
    const url = /^data: (.+)$/m.exec(chunks.join(""))?.[1]
    const ping = (authorization: string) =>
      exchange("POST", { ...json, authorization }, JSON.stringify(request(1, "ping")), url)
    expect(yield* exchange("GET", { authorization: "bob" })).toMatchObject(refused(503, null, -32603, "sessions limit"))
    expect(yield* ping("bob")).toMatchObject(refused(404, null, -32600))
    expect(yield* ping("ada")).toMatchObject({ status: 202 })
    expect(chunks.at(-1)).toContain(JSON.stringify(response(1, {})))
    stream.interruptUnsafe()
    yield* quiet
    expect(yield* ping("ada")).toMatchObject(refused(404, null, -32600))
  }
)

firing("outage.store", "a store that is down is no lost session", {}, function* () {
  const down = () => Effect.fail(new SessionStore.StoreUnavailable({ message: "Down." }))
  const store = { create: down, touch: down, update: down, remove: down }
  const { post, exchange } = httpOf(yield* Effect.provideService(serverOf(), SessionStore.SessionStore, store))
  const session = { "mcp-session-id": "any" }
  expect(yield* post(request(1, "echo"), session)).toMatchObject(refused(503, 1, -32603, "cannot reach its sessions"))
  expect(yield* exchange("DELETE", session)).toMatchObject(refused(503, null, -32603, "cannot reach its sessions"))
})

test("each rule has a test above", () => {
  expect([...Admission.rules, ...HttpAdmission.rules].filter(({ id }) => !covered.has(id))).toEqual([])
})
