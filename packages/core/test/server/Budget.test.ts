/** The memory budget at a small size. test/load tries it on real processes. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import {
  Bridge,
  FetchHandler,
  HttpAdapter,
  Lines,
  type Server,
  SessionStore,
  Transport,
  type TransportError
} from "mcp-negotiate"
import { Link } from "mcp-negotiate/testkit"
import { describe, expect, test, vi } from "vitest"
import * as Budget from "../../src/server/Budget.ts"
import {
  _meta,
  cancel,
  httpOf,
  initialize,
  mirrored,
  pass,
  quiet,
  refusal,
  request,
  run,
  serverOf,
  streamOf
} from "./Raw.ts"

const limits = { memoryBytes: 8e6 }
const named = { authenticate: ({ authorization }: { authorization?: string }) => Effect.succeed(authorization) }
const fill = ({ length }: { length?: unknown }) => Effect.succeed({ text: "x".repeat(length as number) })
const call = (method: string, length = 0, id = 1) => request(id, method, { _meta, text: "x".repeat(length) })
const listen = request(1, "subscriptions/listen", { _meta, notifications: { toolsListChanged: true } })
const changed = "notifications/tools/list_changed"
const full = { status: 429, headers: { "retry-after": "1" }, messages: [refusal(-32603, "memoryBytes limit")] }

const clientOf = (server: Server.Server, authorization: string) => (message: { method: string }) =>
  httpOf(server, named).post(message, { ...mirrored(message.method), authorization })

/** Repeats until a refusal, and gives all the replies. */
const untilRefused = Effect.fnUntraced(function* <A extends { status: number }, R>(
  send: (n: number) => Effect.Effect<A, never, R>
) {
  const replies: Array<A> = []
  while (!(Number(replies.at(-1)?.status) >= 400)) replies.push(yield* send(replies.length))
  return replies
})

describe.each([
  ["held requests", call("wait", 50_000)],
  ["small requests", call("wait")],
  ["subscriptions", listen]
])("a client that fills the budget with %s", (_, message) => {
  test("is told to come back, costs another nothing, and is served once it has let go", () =>
    run(function* () {
      const server = yield* serverOf({ limits })
      const [heavy, polite] = [clientOf(server, "heavy"), clientOf(server, "polite")]
      const replies = yield* untilRefused(() => heavy(message))
      expect(replies.length).toBeGreaterThan(40)
      expect(replies.at(-1)).toMatchObject(full)
      expect((yield* polite(call("echo"))).status).toBe(200)
      for (const { hangUp } of replies) yield* hangUp
      expect((yield* heavy(call("echo", 2e6))).messages).toMatchObject([{ result: {} }])
    }))
})

test("a session's calls count after a disconnect, and their client can still cancel them", () =>
  run(function* () {
    const { post, open } = httpOf(yield* serverOf({ limits }))
    const session = yield* open()
    const replies = yield* untilRefused((id) => Effect.tap(post(request(id, "wait"), session), ({ hangUp }) => hangUp))
    expect(replies.at(-1)).toMatchObject(full)
    expect((yield* post(cancel(0), session)).status).toBe(202)
    expect((yield* post(request(0, "echo"), session)).status).toBe(200)
  }))

test("sessions count by what they take once parsed, until they expire", () =>
  run(function* () {
    const { post } = httpOf(yield* serverOf({ limits: { ...limits, sessionIdleMs: 1000 } }))
    const hello = { ...initialize(), params: { ...initialize().params, capabilities: { a: Array(10_000).fill({}) } } }
    const replies = yield* untilRefused(() => post(hello))
    expect(replies.length).toBeLessThan(10)
    expect(replies.at(-1)).toMatchObject(full)
    expect(replies.at(-1)?.headers["mcp-session-id"]).toBeUndefined()
    yield* pass(2000)
    expect((yield* post(hello)).status).toBe(200)
  }))

test("a result that cannot be held fails its own call alone, and says that it ran", () =>
  run(function* () {
    const post = clientOf(yield* serverOf({ limits, handlers: { fill } }), "any")
    const reply = yield* post(request(1, "fill", { _meta, length: 4e6 }))
    expect(reply).toMatchObject({ status: 200, messages: [{ id: 1, ...refusal(-32603, "request ran") }] })
    expect(reply.headers["retry-after"]).toBeUndefined()
    expect((yield* post(request(1, "fill", { _meta, length: 3e6 }))).messages).toMatchObject([{ result: {} }])
  }))

test.each(["stream", "http"] as const)("so does one from the server behind a bridge on %s", (kind) =>
  run(function* () {
    const objects = () => Effect.succeed({ objects: Array(200_000).fill({}) })
    const behind = yield* serverOf({ handlers: { objects } })
    const post = clientOf(yield* Effect.provideService(Bridge.make({ limits }), Transport, Link[kind](behind)), "any")
    const replies = [yield* post(call("objects")), yield* post(call("echo"))]
    yield* Effect.replicateEffect(pass(100), 10)
    expect(replies).toMatchObject([{ messages: [refusal(-32603, "request ran")] }, { messages: [{ result: {} }] }])
  })
)

test.each(["JSON", "an event stream"])("a reply in %s is not counted twice while a bridge parses it", (form) =>
  run(function* () {
    const mirror: Server.Handler = ({ text }, context) =>
      Effect.as(form === "JSON" ? Effect.void : context.notify("odd"), { text })
    const link = Link.http(yield* serverOf({ handlers: { mirror } }))
    const inPieces = (body: string | Stream.Stream<string, TransportError>) =>
      Stream.flatMap(typeof body === "string" ? Stream.succeed(body) : body, (text) =>
        Stream.fromIterable(text.match(/[^]{1,65536}/g) ?? [])
      )
    const exchange: typeof link.exchange = (sent) =>
      Effect.map(link.exchange(sent), (reply) => ({ ...reply, body: inPieces(reply.body) }))
    const bridge = yield* Effect.provideService(Bridge.make({ limits }), Transport, { ...link, exchange })
    const reply = yield* clientOf(bridge, "any")(call("mirror", 1.5e6))
    yield* Effect.replicateEffect(pass(100), 10)
    expect(reply.messages.at(-1)).toMatchObject({ result: { text: expect.stringMatching(/^x{1500000}$/) } })
  })
)

describe("a body", () => {
  const upload = Effect.fnUntraced(function* (server: Server.Server, length: number, headers = {}, url = "/mcp") {
    const body = new TextEncoder().encode(JSON.stringify(call("echo", length)))
    const seen = { status: 0, read: 0 }
    const next = Effect.sync(() =>
      seen.read < body.length ? body.subarray(seen.read, (seen.read += 1000)) : undefined
    )
    const all = {
      host: "localhost",
      "content-type": "application/json",
      "content-length": `${body.length}`,
      ...mirrored("echo"),
      ...headers
    }
    const authenticate = ({ authorization }: { authorization?: string }) =>
      authorization === "wrong" ? Effect.fail({ status: 401, message: "No." }) : Effect.undefined
    const responder = { reply: (status: number) => void (seen.status = status), stream: () => () => Effect.void }
    yield* Effect.forkScoped(
      HttpAdapter.handle(server.http({ authenticate }), { method: "POST", url, headers: all, next }, responder)
    )
    return yield* Effect.as(quiet, seen)
  })

  test.each([
    [404, {}, "/other"],
    [403, { host: "elsewhere.example" }, "/mcp"],
    [403, { origin: "https://elsewhere.example" }, "/mcp"],
    [401, { authorization: "wrong" }, "/mcp"]
  ])("is not read before a %s for %j at %s", (status, headers, url) =>
    run(function* () {
      expect(yield* upload(yield* serverOf(), 1e5, headers, url)).toEqual({ status, read: 0 })
    })
  )

  test("waits unread for room, and is refused if none comes", () =>
    run(function* () {
      const server = yield* serverOf({ limits })
      const held = yield* httpOf(server).post(call("wait", 2e6), mirrored("wait"))
      const first = yield* upload(server, 1e6)
      yield* pass(4000)
      expect(first).toEqual({ status: 0, read: 1000 })
      expect(yield* upload(server, 1e6), "Only a few may wait.").toEqual({ status: 429, read: 1000 })
      yield* pass(1000)
      expect(first).toEqual({ status: 429, read: 1000 })
      const second = yield* upload(server, 1e6)
      yield* Effect.andThen(held.hangUp, pass(100))
      expect(second.status).toBe(200)
    }))
})

test.each(["]".repeat(300) + "[".repeat(300), `{${":".repeat(900_000)}}`])(
  "junk at its end makes no message lighter (%#)",
  (junk) =>
    run(function* () {
      const parse = vi.spyOn(JSON, "parse")
      const text = `[${"{},".repeat(250_000)}0]${junk}`
      expect((yield* httpOf(yield* serverOf({ limits })).post(text)).status).toBeGreaterThanOrEqual(400)
      expect(parse.mock.calls.filter(([given]) => given === text)).toHaveLength(0)
      parse.mockRestore()
    })
)

test("a body that stalls gives back the room that was set aside for it", () =>
  run(function* () {
    const server = yield* serverOf({ limits })
    const pieces = [Uint8Array.of(0x7b)]
    const next = Effect.suspend(() => (pieces.length > 0 ? Effect.succeed(pieces.pop()) : Effect.never))
    const headers = { host: "localhost", "content-type": "application/json", "content-length": "2600000" }
    const responder = { reply: () => {}, stream: () => () => Effect.void }
    yield* Effect.forkScoped(
      HttpAdapter.handle(server.http(), { method: "POST", url: "/mcp", headers, next }, responder)
    )
    const other = Effect.andThen(quiet, httpOf(server).post(call("echo", 1e6), mirrored("echo")))
    expect((yield* other).status).toBe(429)
    yield* pass(2000)
    expect((yield* other).status).toBe(200)
  }))

test("a large response to fetch counts while it is being read, and not if it is dropped", () =>
  run(function* () {
    const fetch = yield* FetchHandler.make((yield* serverOf({ limits })).http())
    const headers = { "content-type": "application/json", ...mirrored("echo") }
    const send = Effect.promise(() =>
      fetch(new Request("http://localhost/mcp", { method: "POST", headers, body: JSON.stringify(call("echo", 2e6)) }))
    )
    yield* Effect.andThen(send, pass(1000))
    const reader = (yield* send).body?.getReader()
    yield* pass(1000)
    yield* Effect.promise(async () => expect((await reader?.read())?.value).toHaveLength(65_536))
    const waiting = yield* Effect.forkScoped(send)
    while (waiting.pollUnsafe() === undefined) yield* pass(1000)
    expect((yield* Fiber.join(waiting)).status).toBe(429)
  }))

test("an answer that finds no room on HTTP can be sent again", () =>
  run(function* () {
    const { post, open } = httpOf(yield* serverOf({ limits }))
    const session = yield* open()
    const [asking, held] = [yield* post(request(7, "ask"), session), yield* post(call("wait", 2e6), mirrored("wait"))]
    const answer = { jsonrpc: "2.0", id: 1, result: { roots: [], text: "x".repeat(1e6) } }
    expect(yield* post(answer, session)).toMatchObject(full)
    yield* held.hangUp
    expect((yield* post(answer, session)).status).toBe(202)
    expect(asking.messages.at(-1)).toMatchObject({ id: 7, result: {} })
  }))

test("a notification from behind a bridge that finds no room fails no call", () =>
  run(function* () {
    const chatty: Server.Handler = (_, context) =>
      Effect.as(context.notify("odd", { objects: Array(200_000).fill({}) }), {})
    const behind = yield* serverOf({ handlers: { chatty } })
    const bridge = yield* Effect.provideService(Bridge.make({ limits }), Transport, Link.stream(behind))
    const reply = yield* clientOf(bridge, "any")(call("chatty"))
    yield* Effect.replicateEffect(pass(100), 10)
    expect(reply.messages).toMatchObject([{ id: 1, result: {} }])
  }))

test("a client at its limit costs another's subscription through a bridge nothing", () =>
  run(function* () {
    const behind = yield* serverOf()
    const bridge = yield* Effect.provideService(
      Bridge.make({ limits: { memoryBytes: 4e7 } }),
      Transport,
      Link.stream(behind)
    )
    const [heavy, polite] = [clientOf(bridge, "heavy"), clientOf(bridge, "polite")]
    const [slow] = [yield* polite(listen), yield* heavy(listen)]
    yield* Effect.replicateEffect(pass(100), 10)
    for (const length of [1e6, 0]) yield* untilRefused(() => heavy(call("wait", length)))
    slow.reading.closeUnsafe()
    yield* Effect.replicateEffect(Effect.andThen(behind.publish(changed, { text: "x".repeat(3e4) }), pass(10)), 4)
    yield* Effect.andThen(slow.reading.open, pass(100))
    expect([slow.messages.length, slow.over]).toEqual([5, false])
  }))

test("a line that finds no room is skipped, and refused with its id even if that comes last", () =>
  run(function* () {
    const server = yield* serverOf({ limits })
    const input = yield* Queue.unbounded<Uint8Array>()
    const replies: Array<unknown> = []
    const write = (text: string) => Effect.sync(() => void replies.push(JSON.parse(text)))
    yield* Effect.forkScoped(server.accept(Lines.make({ read: Stream.fromQueue(input), write }, server.limits)))
    for (const { id, ...rest } of [call("wait", 2e6, 1), call("echo", 1e6, 2), call("echo", 0, 3)]) {
      const line = new TextEncoder().encode(`${JSON.stringify({ ...rest, id })}\n`)
      for (const piece of [line.subarray(0, -100), line.subarray(-100)])
        yield* Effect.andThen(Queue.offer(input, piece), quiet)
    }
    expect(replies).toEqual([])
    yield* pass(5000)
    expect(replies).toMatchObject([
      { id: 2, ...refusal(-32603, "did not run") },
      { id: 3, result: {} }
    ])
  }))

describe("changes", () => {
  const replicated = (touch: SessionStore.SessionStore["touch"] = () => Effect.undefined) => {
    const receivers: Array<(text: string) => Effect.Effect<void>> = []
    const store: SessionStore.SessionStore = {
      create: () => Effect.succeed(true),
      touch,
      update: () => Effect.void,
      remove: () => Effect.void,
      replicas: {
        broadcast: (text) => Effect.forEach(receivers, (receive) => receive(text), { discard: true }),
        receive: (onText) => Effect.sync(() => void receivers.push(onText))
      }
    }
    return Effect.provideService(SessionStore.SessionStore, store)
  }

  test("from another replica never wait for a subscriber that has stalled", () =>
    run(function* () {
      const [here, there] = yield* replicated()(Effect.all([serverOf({ limits: { backlog: 4 } }), serverOf()]))
      const [stalled, reading] = [yield* clientOf(here, "a")(listen), yield* clientOf(here, "b")(listen)]
      stalled.reading.closeUnsafe()
      yield* Effect.replicateEffect(there.publish(changed), 100)
      yield* quiet
      expect(reading.messages).toHaveLength(101)
      yield* pass(5000)
      yield* Effect.andThen(stalled.reading.open, quiet)
      expect(stalled.messages.at(-1)).toMatchObject(refusal(-32603, "backlog limit"))
    }))

  test("reach other replicas in order while the publisher waits for a subscriber of its own", () =>
    run(function* () {
      const [here, there] = yield* replicated()(Effect.all([serverOf({ limits: { backlog: 1 } }), serverOf()]))
      const [stalled, reading] = [yield* clientOf(here, "a")(listen), yield* clientOf(there, "b")(listen)]
      stalled.reading.closeUnsafe()
      for (const n of [1, 2, 3, 4]) yield* Effect.andThen(Effect.forkScoped(here.publish(changed, { n })), quiet)
      expect(reading.messages.slice(1)).toMatchObject([1, 2, 3, 4].map((n) => ({ params: { n } })))
    }))

  test("that fill the budget cut off who has left the most unread, even among one client's subscribers", () =>
    run(function* () {
      const server = yield* serverOf({ limits })
      const [stalled, reading] = [yield* clientOf(server, "a")(listen), yield* clientOf(server, "a")(listen)]
      stalled.reading.closeUnsafe()
      yield* Effect.replicateEffect(Effect.andThen(server.publish(changed, { text: "x".repeat(1e5) }), quiet), 100)
      yield* Effect.andThen(stalled.reading.open, quiet)
      expect(reading).toMatchObject({ messages: { length: 101 }, over: false })
      expect(stalled.messages.at(-1)).toMatchObject(refusal(-32603, "memoryBytes limit"))
    }))

  test("do not wait for the store, which each GET stream reads for itself, once for all that have come", () =>
    run(function* () {
      const record = { version: "2025-11-25", capabilities: {}, warned: false, subscriptions: ["file:///a"] }
      const touch = vi.fn(() => Effect.delay(Effect.succeed(record), 10))
      const server = yield* replicated(touch)(serverOf())
      const streams = yield* Effect.forEach(["a", "b", "c"], (id) =>
        httpOf(server).exchange("GET", { "mcp-session-id": id })
      )
      yield* pass(10)
      touch.mockClear()
      yield* Effect.replicateEffect(server.publish("notifications/resources/updated", { uri: "file:///a" }), 20)
      yield* Effect.replicateEffect(pass(10), 2)
      expect(streams.map(({ messages }) => messages.length)).toEqual([20, 20, 20])
      expect(touch).toHaveBeenCalledTimes(6)
    }))
})

test("servers that are given no limit share one budget, and leave nothing in it", async () => {
  const shared = Budget.make(undefined)
  await run(function* () {
    const behind = yield* serverOf()
    const bridge = yield* Effect.provideService(Bridge.make(), Transport, Link.stream(behind))
    for (const server of [behind, bridge]) {
      expect(server.limits.memoryBytes).toBe(shared.limit)
      const { post, open, exchange } = httpOf(server, { sse: true })
      const session = yield* Effect.tap(open("2025-03-26"), Effect.replicateEffect(pass(100), 10))
      yield* post([request(1, "wait"), request(2, "ask"), request(3, "echo")], session)
      yield* Effect.all([exchange("GET", session), exchange("GET"), post("{"), post(listen, mirrored(listen.method))])
      const stream = yield* streamOf(server)
      yield* stream.send(initialize(), call("wait"), { ...listen, id: 2 })
      stream.reading.closeUnsafe()
      yield* Effect.replicateEffect(server.publish(changed), 5)
    }
    expect(shared.used).toBeGreaterThan(0)
  })
  expect(shared.used).toBe(0)
})
