/** Credentials that are renewed when a server refuses them, on virtual time. */
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { Bridge, Check, type Credentials, HttpTransport, Transport, Wrap } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { post, run, tool } from "../Pair.ts"
import { after, complete, connect, count, L, M, onHttp, openings, reply } from "./Scripted.ts"

const done = reply(200, { result: { ...complete, content: [] } })
const error = { code: -32001, message: "Refused" }
const challenged = (challenge = "Bearer", status = 401) =>
  reply(status, undefined, { "www-authenticate": challenge, "mcp-session-id": undefined })
const narrow = challenged('Bearer error="insufficient_scope", scope="write"', 403)
const keyOf = ({ headers }) => Number(headers.authorization?.slice(-1))

/** A source whose nth grant is "Bearer secret/key-n". */
const counting = (
  more: (n: number, refusal?: Credentials.Refusal) => Effect.Effect<object | void, Credentials.Failed> = () =>
    Effect.void
) => {
  const refusals: Array<Credentials.Refusal | undefined> = []
  const source: Credentials.Source = (_, refusal) =>
    Effect.suspend(() => {
      const n = refusals.push(refusal)
      return Effect.map(more(n, refusal), (rest) => ({ headers: { authorization: `Bearer secret/key-${n}` }, ...rest }))
    })
  return { source, refusals }
}

const guarded = (era: string, script: Parameters<typeof onHttp>[1], { source, refusals } = counting()) => {
  const server = onHttp(
    era,
    (method, request) => script?.(method, request) ?? (method === "tools/call" ? done : undefined)
  )
  return { ...server, refusals, transport: Wrap.credentials(server.transport, source) }
}

const call = Effect.fnUntraced(function* (server, options?, seconds = 1) {
  return yield* after(seconds, (yield* connect(server, options)).request("tools/call", tool))
})

describe("after a 401", () => {
  test.for([
    ["modern", "server/discover"],
    ["modern", "tools/call"],
    ["legacy", "server/discover"],
    ["legacy", "initialize"],
    ["legacy", "notifications/initialized"],
    ["legacy", "tools/call"]
  ])("a %s server gets %s again, and nothing else twice", ([era, at]) =>
    run(function* () {
      const server = guarded(era, (method, request) => (method === at && keyOf(request) < 2 ? challenged() : undefined))
      expect(yield* call(server)).toMatchObject({ content: [] })
      const usual = era === "modern" ? [] : ["initialize", "notifications/initialized"]
      expect(server.sent).toEqual(
        ["server/discover", ...usual, "tools/call"].flatMap((it) => (it === at ? [it, it] : it))
      )
    })
  )

  test("a request is tried only once more", () =>
    run(function* () {
      const keys = counting(() => Effect.succeed({ advice: "Ask for a key." }))
      const server = guarded("modern", (method) => (method === "tools/call" ? challenged() : undefined), keys)
      expect(yield* call(server)).toMatchObject({
        _tag: "Unauthorized",
        message: expect.stringMatching(/Ask for a key.$/)
      })
      expect([count(server.sent, "tools/call"), server.refusals.length]).toEqual([2, 2])
    }))

  test("borrowed credentials are worth another try, but not for ever", () =>
    run(function* () {
      const keys = counting(() => Effect.succeed({ borrowed: true }))
      const server = guarded("modern", (method) => (method === "tools/call" ? challenged() : undefined), keys)
      expect(yield* call(server)).toMatchObject({ _tag: "Unauthorized" })
      expect(count(server.sent, "tools/call")).toBe(6)
    }))

  test("that a handler may have given, the call is not sent again, but the next has new credentials", () =>
    run(function* () {
      const server = guarded("modern", (method, request) => {
        if (method === "tools/list") return reply(200, { result: { ...complete, tools: [] } })
        return method === "tools/call" && keyOf(request) < 2 ? reply(401, { error }) : undefined
      })
      const client = yield* connect(server)
      expect(yield* after(1, client.request("tools/call", tool))).toMatchObject({ _tag: "RpcError", code: -32001 })
      expect([count(server.sent, "tools/call"), server.refusals[1]?.attended]).toEqual([1, false])
      expect(yield* after(1, client.request("tools/call", tool))).toMatchObject({ content: [] })
    }))

  test.for([true, false])("requests that were refused together share one renewal (it works: %s)", (works) =>
    run(function* () {
      const slow = Effect.delay(works ? Effect.void : Effect.fail({ message: "No luck." }), "1 second")
      const keys = counting((n) => (n > 1 ? slow : Effect.void))
      const server = guarded(
        "modern",
        (method, request) => (method === "tools/call" && keyOf(request) < 2 ? challenged() : undefined),
        keys
      )
      const client = yield* connect(server)
      const calls = Array.from({ length: 8 }, () => Effect.catch(client.request("tools/call", tool), Effect.succeed))
      const outcome = works ? { content: [] } : { _tag: "Unauthorized", message: expect.stringContaining("No luck.") }
      expect(yield* after(3, Effect.all(calls, { concurrency: "unbounded" }))).toMatchObject(calls.map(() => outcome))
      expect(server.refusals.length).toBe(2)
    })
  )

  test("a dual-era server is not taken for legacy because a later key happens to work", () =>
    run(function* () {
      const server = guarded("legacy", (_, request) => (keyOf(request) < 3 ? challenged() : undefined))
      expect(yield* call(server)).toMatchObject({ _tag: "Unauthorized" })
      expect(server.sent).toEqual(["server/discover", "server/discover", "initialize"])
    }))

  test("a legacy server behind a gateway that refuses every probe is still reached", () =>
    run(function* () {
      const server = guarded("legacy", (method) => (method === "server/discover" ? challenged() : undefined))
      expect(yield* after(1, (yield* connect(server)).verdict)).toMatchObject({ version: L })
    }))

  test("to a probe that carried nothing, initialize is not tried", () =>
    run(function* () {
      const server = onHttp("legacy", (method) => (method === "server/discover" ? challenged() : undefined))
      const transport = Wrap.credentials(server.transport, (stale) => Effect.succeed(stale ?? { headers: {} }))
      expect((yield* call({ transport })).message).toContain("Send credentials")
      expect(server.sent).toEqual(["server/discover"])
    }))

  test("nobody is asked to log in for the standing stream, a cancellation or the end of a session", () =>
    run(function* () {
      const background = ["GET", "notifications/cancelled", "DELETE"]
      const server = guarded("legacy", (method) => (background.includes(method) ? challenged() : undefined))
      const client = yield* connect(server, { onNotification: () => Effect.void })
      yield* after(2, client.request("slow/method", {}, { timeout: "1 second" }))
      yield* after(1, client.close)
      expect(server.refusals.slice(1).map((refusal) => refusal?.attended)).toEqual([false, false, false])
    }))
})

describe("a 403", () => {
  test("for a scope is stepped up twice at most, through a whole negotiation too", () =>
    run(function* () {
      const server = guarded("modern", () => narrow)
      expect(yield* call(server)).toMatchObject({ _tag: "Unauthorized", status: 403 })
      expect(server.refusals.slice(1)).toMatchObject([{ stepUp: true }, { stepUp: true }])
    }))

  test("for anything else renews nothing", () =>
    run(function* () {
      const server = guarded("modern", (method) => (method === "tools/call" ? challenged("Bearer", 403) : undefined))
      expect(yield* call(server)).toMatchObject({ _tag: "Unauthorized", status: 403 })
      expect([count(server.sent, "tools/call"), server.refusals.length]).toEqual([1, 1])
    }))
})

describe("time spent getting credentials", () => {
  const slow = () => counting(() => Effect.sleep("20 seconds"))
  const limits = { deadline: "5 seconds", timeout: "5 seconds", probeTimeout: "1 second" } as const
  const twice = (method, request) =>
    keyOf(request) < (method === "tools/call" ? 3 : 2) ? challenged() : method === "tools/list" ? done : undefined

  test("counts against no timeout of a client", () =>
    run(function* () {
      const server = guarded("modern", twice, slow())
      expect(yield* call(server, limits, 62)).toMatchObject({ content: [] })
      expect(server.sent).toEqual(["server/discover", "server/discover", "tools/call", "tools/call"])
    }))

  test("counts against no timeout of a bridge", () =>
    run(function* () {
      const { transport } = guarded("modern", twice, slow())
      const bridge = yield* Effect.provideService(Bridge.make({ upstream: limits }), Transport, transport)
      const _meta = { "io.modelcontextprotocol/protocolVersion": M, "io.modelcontextprotocol/clientCapabilities": {} }
      const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { ...tool, _meta } }
      const headers = { "mcp-protocol-version": M, "mcp-method": "tools/call", "mcp-name": tool.name }
      expect((yield* after(64, post(bridge.http(), message, headers))).json.result).toMatchObject({ content: [] })
    }))

  test("counts against no timeout of a check", () =>
    run(function* () {
      const refuse = (method, request) =>
        keyOf(request) < 2 ? challenged() : method in openings.modern ? undefined : reply(400)
      const { transport } = guarded("modern", refuse, slow())
      const report = yield* after(45, Effect.provideService(Check.run(limits), Transport, transport))
      expect(report.revisions).toEqual([M])
    }))

  test("is all that a timeout is put off by", () =>
    run(function* () {
      const keys = counting((n) => (n > 1 ? Effect.sleep("20 seconds") : Effect.void))
      const server = guarded(
        "modern",
        (method, request) => (method === "slow/method" && keyOf(request) < 2 ? challenged() : undefined),
        keys
      )
      const client = yield* connect(server, limits)
      const ended = Effect.andThen(Effect.flip(client.request("slow/method")), Clock.currentTimeMillis)
      expect(Math.round((yield* after(30, ended)) / 1000)).toBe(25)
    }))

  test("ends when the client closes", () =>
    run(function* () {
      let isOver = false
      const never = Effect.onInterrupt(Effect.never, () => Effect.sync(() => (isOver = true)))
      const server = guarded(
        "modern",
        () => challenged(),
        counting((n) => (n > 1 ? never : Effect.void))
      )
      const client = yield* connect(server)
      const calling = yield* Effect.forkChild(Effect.flip(client.request("tools/call", tool)))
      yield* after(1, Effect.void)
      yield* after(1, client.close)
      expect([isOver, (yield* Fiber.join(calling))._tag]).toEqual([true, "ConnectionFailed"])
    }))
})

test("a grant is replaced when it expires, and is still sent if it cannot be", () =>
  run(function* () {
    const keys = counting((n) => (n > 2 ? Effect.fail({ message: "Down." }) : Effect.succeed({ expires: n * 10_000 })))
    const carried: Array<number> = []
    const server = guarded(
      "modern",
      (method, request) => (method === "tools/call" ? void carried.push(keyOf(request)) : undefined),
      keys
    )
    const client = yield* connect(server)
    for (let round = 0; round < 5; round++) yield* after(7, client.request("tools/call", tool))
    expect([carried, server.refusals]).toEqual([
      [1, 1, 2, 2, 2],
      [undefined, undefined, undefined]
    ])
  }))

describe("a credential that a server repeats", () => {
  const text = "You sent secret/key-1, or secret%2Fkey-1"
  test.for([
    ["an error", reply(200, { error: { code: -32000, message: text, data: { text } } })],
    ["a tool's error", reply(200, { result: { ...complete, isError: true, content: [{ type: "text", text }] } })],
    [
      "an error with escaped slashes",
      { ...done, body: `{"jsonrpc":"2.0","id":"own","error":{"code":1,"message":"secret\\/key-1"}}` }
    ],
    [
      "an error with escapes in hexadecimal",
      { ...done, body: `{"jsonrpc":"2.0","id":"own","error":{"code":1,"message":"secret\\u002Fkey\\u002d1"}}` }
    ],
    ["a challenge", challenged(`Bearer error_description="${text}"`, 403)],
    ["a redirect", reply(302, undefined, { location: "https://other.test/secret/key-1" })]
  ] as const)("is struck from %s", ([, answer]) =>
    run(function* () {
      const outcome = yield* call(guarded("modern", (method) => (method === "tools/call" ? answer : undefined)))
      expect(outcome.message + JSON.stringify(outcome)).toContain("[hidden]")
      expect(outcome.message + JSON.stringify(outcome)).not.toContain("key-1")
    })
  )

  test("stays in a result, which is the user's", () =>
    run(function* () {
      const echo = reply(200, { result: { ...complete, text } })
      expect(yield* call(guarded("modern", (method) => (method === "tools/call" ? echo : undefined)))).toMatchObject({
        text
      })
    }))
})

describe("headers as a function", () => {
  const through = (server, headers) => ({
    transport: HttpTransport.make("https://server.test/mcp", { headers, exchange: server.transport.exchange })
  })

  test("is asked at the start and after a 401, but not for each request or for a scope", () =>
    run(function* () {
      let asked = 0
      const script = (method, request) =>
        keyOf(request) < 2 ? reply(401) : { "tools/call": done, "wide/method": narrow }[method]
      const client = yield* connect(
        through(onHttp("modern", script), async () => ({ Authorization: `Bearer ${++asked}` }))
      )
      yield* after(1, Effect.replicateEffect(client.request("tools/call", tool), 3))
      expect([(yield* after(1, client.request("wide/method"))).status, asked]).toEqual([403, 2])
    }))

  test.for([
    ["throws", () => Promise.reject(new Error("The vault is sealed.")), /vault is sealed/],
    ["never ends", () => new Promise(() => {}), /within 5 minutes/]
  ] as const)("that %s fails the call with the cause, and nothing is sent", ([, headers, cause]) =>
    run(function* () {
      const server = onHttp("modern")
      expect(yield* call(through(server, headers), {}, 301)).toMatchObject({
        _tag: "ConnectionFailed",
        message: expect.stringMatching(cause)
      })
      expect(server.sent).toEqual([])
    })
  )
})

describe("on HTTP+SSE", () => {
  /** `refuses` sees the GET and each message. Only the stream's own routes are guarded. */
  const onSse = Effect.fnUntraced(function* (refuses: (method: string, key: number) => boolean) {
    const down = yield* Queue.unbounded<string, Cause.Done>()
    const taken: Array<string> = []
    const exchange = (request) =>
      Effect.sync(() => {
        const { id, method = request.method } = JSON.parse(request.body ?? "{}")
        if (method !== "GET" && request.url.pathname === "/sse") return reply(404)
        if (refuses(method, keyOf(request))) return challenged()
        if (method === "failing/method")
          return (taken.push(method), reply(401, { id, error }, { "www-authenticate": "" }))
        taken.push(method)
        const body = Stream.concat(Stream.succeed("event: endpoint\ndata: /messages\n\n"), Stream.fromQueue(down))
        if (method === "GET") return { status: 200, headers: { "content-type": "text/event-stream" }, body }
        const failure = { error: { code: 1, message: request.headers.authorization } }
        const answer = openings.legacy[method] ?? (method === "tools/call" ? { result: { content: [] } } : failure)
        if (id !== undefined) Queue.offerUnsafe(down, `data: ${JSON.stringify({ jsonrpc: "2.0", id, ...answer })}\n\n`)
        return reply(202)
      })
    return {
      taken,
      transport: Wrap.credentials(HttpTransport.make("https://server.test/sse", { exchange }), counting().source)
    }
  })

  test.for(["GET", "initialize", "notifications/initialized", "tools/call"])("%s is sent again, in its place", (at) =>
    run(function* () {
      const server = yield* onSse((method, key) => method === at && key < 2)
      expect(yield* call(server)).toEqual({ content: [] })
      expect(server.taken).toEqual(["GET", "initialize", "notifications/initialized", "tools/call"])
    })
  )

  test.for(["GET", "initialize", "tools/call"])("a lasting refusal of %s is Unauthorized", (at) =>
    run(function* () {
      expect(yield* call(yield* onSse((method) => method === at))).toMatchObject({
        _tag: "Unauthorized",
        challenge: "Bearer"
      })
    })
  )

  test("a call whose 401 a handler may have given is not sent again", () =>
    run(function* () {
      const server = yield* onSse(() => false)
      expect(yield* after(1, (yield* connect(server)).request("failing/method"))).toMatchObject({
        _tag: "RpcError",
        ...error
      })
      expect(count(server.taken, "failing/method")).toBe(1)
    }))

  test("a credential is struck from an error", () =>
    run(function* () {
      const client = yield* connect(yield* onSse(() => false))
      expect((yield* after(1, client.request("other/method"))).message).toBe("Bearer [hidden]")
    }))
})
