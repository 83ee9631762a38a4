import * as Effect from "effect/Effect"
import { Bridge, FetchHandler, Transport, TransportError } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import {
  _meta,
  batching,
  cancel,
  httpOf,
  initialize,
  legacy,
  mirrored,
  modern,
  notification,
  pass,
  quiet,
  refusal,
  request,
  run,
  serverOf
} from "./Raw.ts"

const who = request(1, "who")
const modernWho = request(1, "who", { _meta })
const changed = "notifications/tools/list_changed"
const refused = (status: number, code: number, text?: string) => ({ status, messages: [refusal(code, text)] })
const served = (result: object) => ({ status: 200, messages: [{ result }] })

describe("a session", () => {
  test("that is not named gets 400, and one that is unknown or deleted gets 404", () =>
    run(function* () {
      const { post, open, exchange } = httpOf(yield* serverOf())
      const session = yield* open()
      expect(yield* post(who, session)).toMatchObject(served({ version: legacy }))
      expect(yield* post(who)).toMatchObject(refused(400, -32600, "Mcp-Session-Id"))
      expect(yield* post(who, { "mcp-session-id": "other" })).toMatchObject(refused(404, -32600))
      const [waiting, stream] = [yield* post(request(2, "wait"), session), yield* exchange("GET", session)]
      expect((yield* exchange("DELETE", session)).status).toBe(204)
      expect([waiting.over, stream.over]).toEqual([true, true])
      expect(yield* post(who, session)).toMatchObject(refused(404, -32600))
    }))

  test("expires when idle, but not while it is used or has a GET stream", () =>
    run(function* () {
      const { post, open, exchange } = httpOf(yield* serverOf({ limits: { sessionIdleMs: 10_000 } }))
      const [idle, used, streaming] = [yield* open(), yield* open(), yield* open()]
      yield* exchange("GET", streaming)
      yield* pass(6000)
      yield* post(who, used)
      yield* pass(6000)
      const replies = yield* Effect.forEach([idle, used, streaming], (session) => post(who, session))
      expect(replies.map(({ status }) => status)).toEqual([404, 200, 200])
    }))

  test("is unknown to another caller, whatever the method", () =>
    run(function* () {
      const { post, open, exchange } = httpOf(yield* serverOf(), { authenticate: ({ user }) => Effect.succeed(user) })
      const session = yield* open(legacy, { user: "ada" })
      for (const user of ["bob", undefined]) {
        const stranger = { ...session, user }
        const replies = [
          yield* post(who, stranger),
          yield* exchange("GET", stranger),
          yield* exchange("DELETE", stranger)
        ]
        expect(replies.map(({ status }) => status)).toEqual([404, 404, 404])
      }
      expect(yield* post(who, session)).toMatchObject(served({ caller: "ada" }))
    }))

  test("past the limit is refused, while modern requests and probes take no place", () =>
    run(function* () {
      const { post, open, exchange } = httpOf(yield* serverOf({ limits: { sessions: 1 } }))
      const probe = yield* post(request(1, "server/discover", { _meta }), mirrored("server/discover"))
      expect(probe.headers["mcp-session-id"]).toBeUndefined()
      const session = yield* open()
      const full = yield* post(initialize())
      expect(full).toMatchObject({ ...refused(503, -32603, "sessions limit of 1"), headers: { "retry-after": "1" } })
      expect(full.headers["mcp-session-id"]).toBeUndefined()
      expect(yield* post(modernWho, mirrored("who"))).toMatchObject(served({ era: "modern" }))
      yield* exchange("DELETE", session)
      expect((yield* post(initialize())).status).toBe(200)
    }))

  test("is not left behind by an initialize that fails", () =>
    run(function* () {
      const open = () => Effect.fail(new TransportError({ kind: "unreachable", message: "nothing is there" }))
      const absent: Transport = { kind: "stream", name: "absent", restartable: true, open }
      const bridge = yield* Effect.provideService(Bridge.make({ limits: { sessions: 1 } }), Transport, absent)
      for (const reply of yield* Effect.forEach([1, 2], () => httpOf(bridge).post(initialize()))) {
        expect(reply.messages).toMatchObject([refusal(-32603, "nothing is there")])
        expect(reply.headers["mcp-session-id"]).toBeUndefined()
      }
    }))

  test.each([
    [undefined, served({ version: "2025-06-18" })],
    ["2025-06-18, 2025-06-18", served({ version: "2025-06-18" })],
    [legacy, served({ version: "2025-06-18" })],
    ["2099-01-01", { status: 400, messages: [{ error: { code: -32600, data: { reason: "unsupported" } } }] }],
    ["", { status: 400, messages: [{ error: { code: -32600, data: { reason: "malformed" } } }] }]
  ])("judges the version header %j", (header, expected) =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf())
      expect(yield* post(who, { ...(yield* open("2025-06-18")), "mcp-protocol-version": header })).toMatchObject(
        expected
      )
    })
  )
})

describe("requests in flight", () => {
  test("are bounded in one session, and no other session is touched", () =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf({ limits: { inFlight: 1 } }))
      const [session, other] = [yield* open(), yield* open()]
      const waiting = yield* post(request(1, "wait"), session)
      expect(yield* post(request(2, "who"), session)).toMatchObject(refused(429, -32603, "inFlight limit of 1"))
      expect((yield* post(who, other)).status).toBe(200)
      yield* post(cancel(1), other)
      expect(waiting.over).toBe(false)
      expect((yield* post(cancel(1), session)).status).toBe(202)
      expect(waiting).toMatchObject({ status: 200, messages: [], over: true })
      expect((yield* post(who, session)).status).toBe(200)
    }))

  test("are cancelled by a disconnect only if they are modern", () =>
    run(function* () {
      const stopped: Array<string> = []
      const handlers = {
        wait: (_: unknown, { era }: { era: string }) =>
          Effect.onInterrupt(Effect.never, () => Effect.sync(() => stopped.push(era)))
      }
      const { post, open } = httpOf(yield* serverOf({ handlers }))
      yield* (yield* post(request(1, "wait"), yield* open())).hangUp
      yield* (yield* post(request(1, "wait", { _meta }), mirrored("wait"))).hangUp
      expect(stopped).toEqual(["modern"])
    }))

  test("finish after their legacy client has stopped reading a fetch response and left", () =>
    run(function* () {
      let finished = false
      const server = yield* serverOf({
        handlers: {
          chatter: (_, context) =>
            Effect.map(
              Effect.forEach([1, 2, 3], () => context.log("error", "x".repeat(100_000))),
              () => ({ finished: (finished = true) })
            )
        }
      })
      const headers = {
        "content-type": "application/json",
        "mcp-session-id": (yield* httpOf(server).open())["mcp-session-id"]!
      }
      const handler = yield* FetchHandler.make(server.http())
      const body = JSON.stringify(request(1, "chatter"))
      const response = yield* Effect.promise(() =>
        handler(new Request("http://localhost/mcp", { method: "POST", headers, body }))
      )
      yield* Effect.promise(() => response.body!.cancel())
      yield* quiet
      expect(finished).toBe(true)
    }))

  test("get only their own session's answer, even while the server drains", () =>
    run(function* () {
      const server = yield* serverOf()
      const { post, open } = httpOf(server)
      const [session, other] = [yield* open(), yield* open()]
      const asking = yield* post(request(7, "ask"), session)
      const draining = yield* Effect.forkChild(server.drain, { startImmediately: true })
      expect(yield* post(who, session)).toMatchObject(refused(503, -32603, "shutting down"))
      yield* post({ jsonrpc: "2.0", id: 1, result: { roots: [{ uri: "file:///other" }] } }, other)
      expect(draining.pollUnsafe()).toBeUndefined()
      yield* post({ jsonrpc: "2.0", id: 1, result: { roots: [] } }, session)
      expect(asking.messages).toMatchObject([
        { id: 1, method: "roots/list" },
        { id: 7, result: { roots: { roots: [] } } }
      ])
      expect(draining.pollUnsafe()).toBeDefined()
    }))
})

test("notifications that are still being handled are bounded for each session, even after a disconnect", () =>
  run(function* () {
    const { post, open } = httpOf(yield* serverOf({ onNotification: () => Effect.never, limits: { inFlight: 1 } }))
    const [session, other] = [yield* open(), yield* open()]
    yield* (yield* post(notification("x"), session)).hangUp
    expect(yield* post(notification("x"), session)).toMatchObject(refused(429, -32603, "inFlight limit of 1"))
    expect((yield* post(notification("x"), other)).over).toBe(false)
    expect((yield* post(who, session)).status).toBe(200)
    expect((yield* post(cancel(1), session)).status).toBe(202)
  }))

describe("a stateless endpoint", () => {
  test("mints no session, and serves the header's version or else 2025-03-26", () =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf(), { stateless: true })
      expect(yield* open()).toEqual({})
      expect(yield* post(who)).toMatchObject(served({ version: batching }))
      expect(yield* post(who, { "mcp-protocol-version": legacy })).toMatchObject(served({ version: legacy }))
    }))

  test("blames the lack of a session, not the client, when it cannot ask", () =>
    run(function* () {
      const { post } = httpOf(yield* serverOf(), { stateless: true })
      expect((yield* post(request(1, "ask"))).messages).toMatchObject([refusal(-32603, "no session")])
    }))
})

describe("a batch", () => {
  test("answers its requests alone, and refuses a handshake, a modern request and a broken item one by one", () =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf())
      const session = yield* open(batching)
      const { messages } = yield* post([who, notification("x"), initialize(), request(2, "who", { _meta }), 5], {
        ...session,
        ...mirrored("who"),
        "mcp-protocol-version": undefined
      })
      expect(messages).toMatchObject([
        [{ id: 1, result: {} }, { id: "hello", error: {} }, { id: 2, error: {} }, { id: null }]
      ])
      expect((yield* post([notification("x")], session)).status).toBe(202)
    }))

  test("leaves out what was cancelled, and is never answered 202 if it held a request", () =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf())
      const session = yield* open(batching)
      expect((yield* post([who, request(2, "wait"), cancel(2)], session)).messages).toMatchObject([[{ id: 1 }]])
      expect(yield* post([request(2, "wait"), cancel(2)], session)).toMatchObject({
        status: 200,
        messages: [],
        over: true
      })
    }))

  test("gets a reply within the size of one message", () =>
    run(function* () {
      const handlers = { big: () => Effect.succeed({ text: "é".repeat(300) }) }
      const { post, open } = httpOf(yield* serverOf({ handlers, limits: { messageBytes: 1000 } }))
      const { messages } = yield* post([request(1, "big"), request(2, "big"), request(3, "who")], yield* open(batching))
      expect(messages).toMatchObject([
        [
          { id: 1, result: {} },
          { id: 2, ...refusal(-32603, "messageBytes") },
          { id: 3, result: {} }
        ]
      ])
      expect(Buffer.byteLength(JSON.stringify(messages[0]))).toBeLessThanOrEqual(1000)
    }))
})

describe("GET and DELETE", () => {
  test.each([
    ["a modern-only server", { era: "modern" }, {}, {}, 405],
    ["a stateless endpoint", {}, { stateless: true }, {}, 405],
    ["a dual server, from a modern client,", {}, {}, { "mcp-protocol-version": modern }, 405],
    ["a dual server, with no session,", {}, {}, {}, 400],
    ["a legacy-only server, with an unknown session,", { era: "legacy" }, {}, { "mcp-session-id": "x" }, 404]
  ] as const)("to %s are refused", (_, serving, options, headers, status) =>
    run(function* () {
      const { exchange } = httpOf(yield* serverOf(serving), options)
      for (const method of ["GET", "DELETE"])
        expect(yield* exchange(method, headers)).toMatchObject(refused(status, -32600))
    })
  )

  test("a session's newest GET stream alone gets a change", () =>
    run(function* () {
      const server = yield* serverOf()
      const { open, exchange } = httpOf(server)
      const session = yield* open()
      const streams = [yield* exchange("GET", session), yield* exchange("GET", session)]
      yield* Effect.andThen(server.publish(changed), quiet)
      expect(streams).toMatchObject([
        { messages: [], over: true },
        { messages: [{ method: changed }], over: false }
      ])
    }))
})

describe("a subscriber that stops reading", () => {
  const flood = (server: { publish: (method: string) => Effect.Effect<void> }) =>
    Effect.forkChild(Effect.forEach(Array(10), () => server.publish(changed))).pipe(
      Effect.andThen(quiet),
      Effect.andThen(pass(5000))
    )

  test("loses its GET stream, and keeps its session", () =>
    run(function* () {
      const server = yield* serverOf({ limits: { backlog: 2 } })
      const { post, open, exchange } = httpOf(server)
      const session = yield* open()
      const stream = yield* exchange("GET", session)
      yield* Effect.andThen(stream.reading.close, flood(server))
      expect(stream.over).toBe(true)
      expect((yield* post(who, session)).status).toBe(200)
    }))

  test("is told that it has missed changes, and not that its subscription ended cleanly", () =>
    run(function* () {
      const server = yield* serverOf({ limits: { backlog: 2 } })
      const listen = request(1, "subscriptions/listen", { _meta, notifications: { toolsListChanged: true } })
      const stream = yield* httpOf(server).post(listen, mirrored(listen.method))
      yield* Effect.all([stream.reading.close, flood(server), stream.reading.open, quiet])
      expect(stream.messages.at(-1)).toMatchObject({ id: 1, ...refusal(-32603, "backlog limit of 2") })
    }))
})

describe("a modern request", () => {
  const future = { ..._meta, "io.modelcontextprotocol/protocolVersion": "2099-01-01" }
  test.each([
    ["no headers", modernWho, {}, 400, -32020],
    [
      "a future version",
      request(1, "who", { _meta: future }),
      { ...mirrored("who"), "mcp-protocol-version": "2099-01-01" },
      400,
      -32022
    ],
    ["no _meta", who, mirrored("who"), 400, -32602],
    [
      "neither _meta nor headers, for a method that no legacy revision has",
      request(1, "server/discover"),
      {},
      400,
      -32602
    ],
    ["an undeclared capability", request(1, "ask", { _meta }), mirrored("ask"), 400, -32021],
    ["an unknown method", request(1, "nope", { _meta }), mirrored("nope"), 404, -32601],
    ["a removed method", request(1, "ping", { _meta }), mirrored("ping"), 404, -32601]
  ])("is refused with %s", (_, message, headers, status, code) =>
    run(function* () {
      expect(yield* httpOf(yield* serverOf()).post(message, headers)).toMatchObject(refused(status, code))
    })
  )

  test("gets no modern code from a legacy-only server, even in a session", () =>
    run(function* () {
      const { post, open } = httpOf(yield* serverOf({ era: "legacy" }))
      expect(yield* post(modernWho, { ...(yield* open()), ...mirrored("who") })).toMatchObject(refused(400, -32600))
    }))
})

describe("the endpoint", () => {
  const app = "https://app.example"
  test.each([
    [{}, { host: "[::1]:8080", origin: "http://localhost:3000" }, 200],
    [{}, { host: "localhost.example" }, 403],
    [{}, { origin: app }, 403],
    [{}, { origin: "null" }, 403],
    [{ allowedHosts: ["mcp.example"] }, { host: "MCP.example:443" }, 200],
    [{ allowedHosts: ["mcp.example"] }, {}, 403],
    [{ allowedHosts: "any" }, { host: "app.example", origin: app }, 403],
    [{ cors: [`${app}/`] }, { origin: app }, 200],
    [{ cors: [app] }, { origin: `${app}:444` }, 403],
    [{}, { "content-type": "Application/JSON; charset=utf-8" }, 200],
    [{}, { "content-type": "text/plain" }, 415],
    [{}, { "content-type": undefined }, 415],
    [{ path: "/other" }, {}, 404]
  ] as const)("with %j answers %j with %d", (options, headers, status) =>
    run(function* () {
      expect((yield* httpOf(yield* serverOf(), options).post(initialize(), headers)).status).toBe(status)
    })
  )

  test.each([() => undefined, () => null, null])(
    "admits nobody when authenticate gives no Effect: %s",
    (authenticate) =>
      run(function* () {
        const { post } = httpOf(yield* serverOf(), { authenticate: authenticate as never })
        expect(yield* post(modernWho, mirrored("who"))).toMatchObject(refused(500, -32603, "Internal error"))
      })
  )

  test("challenges every method but a preflight, and lets an invited page read the challenge", () =>
    run(function* () {
      const authenticate = () => Effect.fail({ status: 401, message: "Sign in.", challenge: "Bearer" })
      const { exchange } = httpOf(yield* serverOf(), { cors: [app], authenticate })
      const preflight = yield* exchange("OPTIONS", { origin: app, "access-control-request-headers": "mcp-param-city" })
      expect(preflight.status).toBe(204)
      expect(preflight.headers["access-control-allow-headers"]?.split(", ")).toEqual(
        expect.arrayContaining(["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-session-id", "mcp-param-city"])
      )
      for (const method of ["POST", "GET", "DELETE"]) {
        expect(yield* exchange(method, { origin: app })).toMatchObject({
          ...refused(401, -32600, "Sign in."),
          headers: {
            "www-authenticate": "Bearer",
            "access-control-allow-origin": app,
            "access-control-expose-headers": expect.stringMatching(/mcp-session-id.*www-authenticate/)
          }
        })
      }
    }))
})
