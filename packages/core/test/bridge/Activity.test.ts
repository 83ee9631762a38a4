import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Bridge, RpcError, Transport, Wrap } from "mcp-negotiate"
import { Link } from "mcp-negotiate/testkit"
import { describe, expect, test } from "vitest"
import {
  _meta,
  batching,
  cancel,
  httpOf,
  legacy,
  mirrored,
  modern,
  pass,
  quiet,
  request,
  serverOf,
  streamOf
} from "../server/Raw.ts"
import { bridgeTo, passing, puppet, round, run } from "./Rig.ts"

const clientInfo = { name: "host", version: "1" }
const named = { _meta: { ..._meta, "io.modelcontextprotocol/clientInfo": clientInfo } }
const hello = (protocolVersion = legacy) => request(0, "initialize", { protocolVersion, capabilities: {}, clientInfo })

const journal = () => {
  const all: Array<Bridge.Activity> = []
  return {
    all,
    observe: (one: Bridge.Activity) => void all.push(one),
    of: (event: string) => all.filter((one) => one.event === event)
  }
}

const observed = Effect.fnUntraced(function* (era: "legacy" | "modern", options?: Bridge.Options) {
  const handlers = {
    "tools/call": () => Effect.succeed({ content: [], isError: true }),
    slow: () => Effect.as(Effect.sleep(250), {}),
    refuse: () => new RpcError({ code: 7, message: "a private text" })
  }
  const seen = journal()
  const bridge = yield* bridgeTo(yield* serverOf({ era, handlers }), "stream", { ...options, observe: seen.observe })
  const http = httpOf(bridge)
  const call = (method: string, params = {}, headers = {}) =>
    Effect.tap(
      http.post(request(1, method, { ...params, ...named }), { ...mirrored(method), ...headers }),
      passing(1, 1)
    )
  const open = (version = legacy) =>
    Effect.map(Effect.tap(http.post(hello(version)), passing(1, 1)), ({ headers }) => ({
      "mcp-session-id": headers["mcp-session-id"]
    }))
  return { ...seen, ...http, bridge, call, open }
})

describe.each([
  ["legacy", legacy],
  ["modern", modern]
] as const)("before a %s server", (era, serverVersion) => {
  test("each request is told once, with both versions and its outcome, and with no payload", () =>
    run(function* () {
      const { call, of, all } = yield* observed(era)
      yield* call("echo", { text: "a private text" })
      yield* call("tools/call", { name: "tool" }, { "mcp-name": "tool" })
      yield* call("refuse")
      yield* (yield* call("wait")).hangUp
      const who = { event: "request", client: "host", version: modern, serverVersion, ms: expect.any(Number) }
      expect(of("request")).toEqual([
        { ...who, method: "echo", outcome: "ok" },
        { ...who, method: "tools/call", outcome: "tool_error" },
        { ...who, method: "refuse", outcome: "error", code: 7 },
        { ...who, method: "wait", outcome: "cancelled" }
      ])
      expect(of("negotiation")).toMatchObject([{ serverVersion, outcome: "ok" }])
      expect(JSON.stringify(all)).not.toContain("private")
    }))

  test("a session is told when it opens and when it is deleted, without its id", () =>
    run(function* () {
      const { open, post, exchange, of, all } = yield* observed(era)
      const session = yield* open("2025-06-18")
      yield* post(request(1, "wait"), session)
      yield* post(cancel(1), session)
      yield* exchange("DELETE", session)
      const who = { client: "host", version: "2025-06-18", serverVersion }
      expect(of("session")).toEqual(["opened", "closed"].map((outcome) => ({ event: "session", ...who, outcome })))
      expect(of("request")).toMatchObject([
        { ...who, method: "initialize", outcome: "ok" },
        { ...who, method: "wait", outcome: "cancelled" }
      ])
      expect(JSON.stringify(all)).not.toContain(session["mcp-session-id"])
    }))
})

test("a request's time is its own", () =>
  run(function* () {
    const { call, of } = yield* observed("modern")
    yield* call("slow")
    yield* passing(300, 1)
    expect(of("request")).toMatchObject([{ ms: expect.closeTo(250, -1) }])
  }))

test("a session is closed once, whether it expires, makes room, is replaced or loses its stream", () =>
  run(function* () {
    const { bridge, open, of } = yield* observed("legacy", { connections: 1, limits: { sessionIdleMs: 60_000 } })
    const outcomes = () =>
      of("session")
        .map((one) => "outcome" in one && one.outcome[0])
        .join("")
    yield* open()
    yield* open()
    expect(outcomes()).toBe("oco")
    yield* pass(62_000)
    expect(outcomes()).toBe("ococ")
    const stream = yield* streamOf(bridge)
    for (const _ of [1, 2]) yield* Effect.andThen(stream.send(hello()), passing(1, 1))
    yield* Effect.andThen(stream.end, passing(1, 1))
    expect(outcomes()).toBe("ococococ")
  }))

test("each request of a batch is told", () =>
  run(function* () {
    const { open, post, of } = yield* observed("legacy")
    yield* post([request(1, "echo"), request(2, "refuse")], yield* open(batching))
    yield* passing(1, 1)
    expect(of("request").slice(1)).toMatchObject([
      { version: batching, method: "echo", outcome: "ok" },
      { version: batching, method: "refuse", outcome: "error" }
    ])
  }))

test("a refusal is told with what its request claims, and one before the body is read with nothing", () =>
  run(function* () {
    const { post, exchange, of } = yield* observed("modern")
    for (const version of ["2099-01-01", "a private text"]) {
      const params = { _meta: { ...named._meta, "io.modelcontextprotocol/protocolVersion": version } }
      yield* post(request(1, "echo", params), { ...mirrored("echo"), "mcp-protocol-version": version })
    }
    yield* post(request(1, "echo"), { "mcp-session-id": "gone", "mcp-protocol-version": legacy })
    yield* post([request(1, "echo"), request(2, "echo")], { "mcp-session-id": "gone" })
    yield* post("{")
    yield* post(request(1, "echo"), { host: "elsewhere", "mcp-protocol-version": legacy })
    yield* exchange("PUT")
    expect(of("request")).toMatchObject(
      [
        { client: "host", version: "2099-01-01", method: "echo", code: -32022, status: 400 },
        { client: "host", version: null, method: "echo", code: -32022, status: 400 },
        { client: null, version: legacy, method: "echo", status: 404 },
        { client: null, version: null, method: null, status: 404 },
        { client: null, version: null, method: null, code: -32700, status: 400 },
        { client: null, version: null, method: null, status: 403 }
      ].map((one) => ({ ...one, serverVersion: null, outcome: "refused" }))
    )
  }))

test("a requestState that the bridge does not hold is refused, and a call that its client leaves keeps both versions", () =>
  run(function* () {
    const { bridge, open, post, of } = yield* observed("legacy")
    yield* round(bridge, { requestState: "stale" })
    yield* (yield* post(request(1, "wait"), yield* open())).hangUp
    expect(of("request")).toMatchObject([
      { outcome: "refused", code: -32602 },
      { method: "initialize" },
      { outcome: "cancelled", version: legacy, serverVersion: legacy }
    ])
  }))

test("a request's time includes the wait for credentials", () =>
  run(function* () {
    const { observe, of } = journal()
    const transport = Wrap.credentials(Link.http(yield* serverOf()), () =>
      Effect.as(Effect.sleep(3000), { headers: {} })
    )
    yield* Effect.forkChild(round(yield* Effect.provideService(Bridge.make({ observe }), Transport, transport)))
    yield* passing(4000, 100)
    expect(of("request")).toMatchObject([{ ms: expect.closeTo(3000, -3) }])
  }))

test("a call that a crash ends has failed, and the next start is a restart", () =>
  run(function* () {
    const [{ host, started }, { observe, of }] = [yield* puppet, journal()]
    const bridge = yield* bridgeTo(host, "stream", { observe })
    for (const restarts of [0, 1]) {
      const call = yield* Effect.forkChild(round(bridge, {}, {}))
      const process = yield* started
      yield* process.next("tools/call")
      expect(of("restart")).toHaveLength(restarts)
      yield* Effect.andThen(process.crash, Fiber.join(call))
    }
    // No process is started during the pause.
    yield* round(bridge, {}, {})
    expect(of("restart")).toEqual([{ event: "restart", reason: expect.any(String) }])
    expect(of("request")).toMatchObject(Array(3).fill({ outcome: "failed", code: -32603 }))
    expect(of("negotiation").at(-1)).toMatchObject({ serverVersion: null, outcome: "ConnectionFailed" })
  }))

test("an observer that throws changes nothing for a client", () =>
  run(function* () {
    const observe = () => expect.fail("The observer's own fault.")
    const stream = yield* streamOf(yield* bridgeTo(yield* serverOf(), "stream", { observe }))
    yield* stream.send(request(1, "echo", { text: "hi", _meta }))
    yield* Effect.andThen(passing(1, 1), quiet)
    expect(stream.messages).toMatchObject([{ id: 1, result: { text: "hi" } }])
  }))
