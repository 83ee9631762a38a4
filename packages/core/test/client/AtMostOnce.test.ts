/** When a message is sent again, and what becomes of its session, on virtual time. */
import { AsyncLocalStorage } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type HttpReply, Mcp, TransportError } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { run, tool } from "../Pair.ts"
import { after, complete, connect, count, onHttp, openings, reply } from "./Scripted.ts"

const failed = (status: number, code: number, message = "Browser session crashed", headers = {}) =>
  reply(status, { error: { code, message } }, headers)
const served = reply(200, { result: complete })

/** A legacy server that gives each session a new id. */
const withSessions = (script: (method: string, id: number) => HttpReply | void) => {
  const ended: Array<string> = []
  const server = onHttp("legacy", (method, { headers, body = "{}" }) => {
    const latest = `session-${count(server.sent, "initialize")}`
    if (method === "initialize") return reply(200, openings.legacy.initialize, { "mcp-session-id": latest })
    if (method === "DELETE") ended.push(headers["mcp-session-id"])
    return script(method, JSON.parse(body).id)
  })
  return { ...server, ended, opened: () => count(server.sent, "initialize") }
}

describe("a handler's error", () => {
  const cases = ["legacy", "modern"].flatMap((era) =>
    [200, 400, 401, 403, 404, 408, 409, 413, 429, 500, 503].flatMap((status) =>
      [-32600, -32602, -32000].map((code) => [era, status, code] as const)
    )
  )

  test.for(cases)("reaches the caller, and costs no verdict: %s, %d, %d", ([era, status, code]) =>
    run(function* () {
      const answers = { "tools/call": failed(status, code), "tools/list": served, ping: served }
      const server = onHttp(era, (method) => answers[method])
      const client = yield* connect(server)
      for (const _ of [1, 2]) {
        const error = yield* after(0, client.request("tools/call", tool))
        expect(error).toMatchObject({ _tag: "RpcError", code, message: "Browser session crashed" })
      }
      expect([count(server.sent, "tools/call"), count(server.sent, "server/discover")]).toEqual([2, 1])
    })
  )

  test("reaches the caller when the control is never answered, and the next call negotiates", () =>
    run(function* () {
      const server = withSessions((method) => (method === "tools/call" ? failed(400, -32602) : undefined))
      const client = yield* connect(server)
      expect(yield* after(3, client.request("tools/call", tool))).toMatchObject({ _tag: "RpcError" })
      expect([count(server.sent, "tools/call"), server.ended]).toEqual([1, ["session-1"]])
      yield* after(0, client.verdict)
      expect(server.opened()).toBe(2)
    }))

  test("is not run again when its body breaks off or is too large", () =>
    run(function* () {
      const broken = Stream.fail(new TransportError({ kind: "network", message: "the connection broke" }))
      const replies = [{ ...failed(400, 7), body: broken }, failed(400, 7, "x".repeat(2000))]
      const server = withSessions((method) => ({ "tools/call": () => replies.shift(), ping: () => served })[method]?.())
      const client = yield* connect(server, { limits: { messageBytes: 1000 } })
      for (const _ of [1, 2])
        expect(yield* after(0, client.request("tools/call", tool))).toMatchObject({ _tag: "OutcomeUnknown" })
      expect([count(server.sent, "tools/call"), server.opened()]).toEqual([2, 1])
    }))
})

describe("a rate limit with the request's id", () => {
  test("is waited out if it has Retry-After", () =>
    run(function* () {
      const replies = [failed(429, -32603, "Busy", { "retry-after": "2" }), served]
      const server = onHttp("modern", (method) => (method === "tools/call" ? replies.shift() : undefined))
      expect(yield* after(2, (yield* connect(server)).request("tools/call", tool))).toEqual(complete)
    }))

  test("costs no session when the control meets it too", () =>
    run(function* () {
      const server = withSessions((method) => (["tools/call", "ping"].includes(method) ? failed(429, 7) : undefined))
      const client = yield* connect(server)
      expect(yield* after(0, client.request("tools/call", tool))).toMatchObject({ _tag: "RpcError", code: 7 })
      yield* client.verdict
      expect([count(server.sent, "tools/call"), server.opened()]).toEqual([1, 1])
    }))
})

describe("a lost session", () => {
  const losing = (refusal: HttpReply, ...methods: Array<string>) => {
    const server = withSessions((method) =>
      methods.includes(method) ? (server.opened() === 1 ? refusal : served) : undefined
    )
    return server
  }

  test("is told by one control for all its calls, whatever the refusal says, and gets its DELETE", () =>
    run(function* () {
      const refusal = failed(400, 1, "Unknown connection")
      const late = (id: number) => Effect.delay(Effect.succeed(refusal.body.replace('"own"', String(id))), 100)
      const server = withSessions((method, id) => {
        if (method === "ping") return { ...refusal, body: Stream.fromEffect(late(id)) }
        if (method === "tools/call") return server.opened() === 1 ? refusal : served
      })
      const client = yield* connect(server)
      yield* client.verdict
      const calls = Effect.replicateEffect(client.request("tools/call", tool), 4, { concurrency: 4 })
      expect(yield* after(1, calls)).toHaveLength(4)
      expect([count(server.sent, "ping"), server.opened(), server.ended]).toEqual([1, 2, ["session-1"]])
    }))

  test("needs no control for a ping", () =>
    run(function* () {
      const server = losing(failed(404, -32600), "ping")
      expect(yield* after(0, (yield* connect(server)).request("ping"))).toEqual({})
      expect([count(server.sent, "ping"), server.opened()]).toEqual([2, 2])
    }))

  test("is opened again for a notification", () =>
    run(function* () {
      const server = losing(reply(404), "notifications/x")
      expect(yield* after(0, (yield* connect(server)).notify("notifications/x"))).toBeUndefined()
      expect([count(server.sent, "notifications/x"), server.ended]).toEqual([2, ["session-1"]])
    }))

  test("is opened again for a notification that gets 400, if the control does too", () =>
    run(function* () {
      const server = losing(reply(400), "notifications/x", "ping")
      expect(yield* after(0, (yield* connect(server)).notify("notifications/x"))).toBeUndefined()
      expect([count(server.sent, "notifications/x"), server.opened()]).toEqual([2, 2])
    }))

  test("is opened again after any other bare 4xx", () =>
    run(function* () {
      const server = losing(reply(410), "tools/call")
      expect(yield* after(0, (yield* connect(server)).request("tools/call", tool))).toEqual(complete)
    }))

  test("is no leave to send again if the server gives the same session back", () =>
    run(function* () {
      const server = onHttp("legacy", (method) =>
        ["tools/call", "ping"].includes(method) ? failed(400, 7) : undefined
      )
      expect(yield* after(0, (yield* connect(server)).request("tools/call", tool))).toMatchObject({ _tag: "RpcError" })
      expect(count(server.sent, "tools/call")).toBe(1)
    }))

  test("is not ended while a call is out in it", () =>
    run(function* () {
      const server = losing(reply(404), "tools/list")
      const client = yield* connect(server, { timeout: "5 seconds" })
      yield* Effect.forkChild(Effect.ignore(client.request("tools/call", tool)))
      yield* after(1, Effect.never)
      yield* after(1, client.request("tools/list"))
      expect([server.opened(), server.ended]).toEqual([2, []])
      yield* after(5, Effect.never)
      expect(server.sent.slice(-2)).toEqual(["notifications/cancelled", "DELETE"])
    }))

  test("is not ended if the next one has the same id", () =>
    run(function* () {
      const replies = [reply(404), served]
      const server = onHttp("legacy", (method) => (method === "tools/call" ? replies.shift() : undefined))
      expect(yield* after(0, (yield* connect(server)).request("tools/call", tool))).toEqual(complete)
      expect(count(server.sent, "DELETE")).toBe(0)
    }))
})

test("a notification that its handler refuses is not sent again, and costs no session", () =>
  run(function* () {
    const server = withSessions((method) => ({ "notifications/x": failed(400, 7), ping: served })[method])
    expect(yield* after(0, (yield* connect(server)).notify("notifications/x"))).toMatchObject({
      _tag: "OutcomeUnknown"
    })
    expect([count(server.sent, "notifications/x"), server.opened(), server.ended]).toEqual([1, 1, []])
  }))

test("a method that a modern server lacks costs no further request", () =>
  run(function* () {
    const server = onHttp("modern", (method) => (method.startsWith("prompts/") ? failed(404, -32601) : undefined))
    const client = yield* connect(server)
    for (const method of ["prompts/list", "prompts/get"]) yield* after(0, client.request(method))
    expect(server.sent).toEqual(["server/discover", "prompts/list", "prompts/get"])
  }))

test("a later round that is turned away does not say that nothing ran", () =>
  run(function* () {
    const rounds = [reply(200, { result: { resultType: "input_required", requestState: "1" } }), reply(401)]
    const server = onHttp("modern", (method) => (method === "tools/call" ? rounds.shift() : undefined))
    expect(yield* after(5, (yield* connect(server)).request("tools/call", tool))).toMatchObject({
      _tag: "OutcomeUnknown"
    })
  }))

test("a notification that meets a 5xx may have been heard, and is not sent again", () =>
  run(function* () {
    const server = onHttp("modern", (method) => (method === "notifications/x" ? reply(502) : undefined))
    expect(yield* after(5, (yield* connect(server)).notify("notifications/x"))).toMatchObject({
      _tag: "OutcomeUnknown"
    })
    expect(count(server.sent, "notifications/x")).toBe(1)
  }))

test("a later round that finds the server legacy does not start the call again", () =>
  run(function* () {
    const rounds = [reply(200, { result: { resultType: "input_required", requestState: "1" } }), reply(400)]
    const server = onHttp("legacy", (method) => (method === "tools/call" ? rounds.shift() : undefined))
    const client = yield* connect(server, { opening: "lazy" })
    expect(yield* after(5, client.request("tools/call", tool))).toMatchObject({ _tag: "OutcomeUnknown" })
    expect(count(server.sent, "tools/call")).toBe(2)
  }))

test("a call that waited for another's negotiation is sent in its own async context", async () => {
  const storage = new AsyncLocalStorage()
  const seen: Array<Array<unknown>> = []
  const server = onHttp("legacy", (method, { body }) => {
    if (method !== "tools/call") return undefined
    seen.push([JSON.parse(body).params.name, storage.getStore()])
    return count(server.sent, "initialize") === 1 ? reply(404) : served
  })
  const client = await Mcp.connect(server.transport)
  await Promise.all(["a", "b"].map((name) => storage.run(name, () => client.request("tools/call", { name }))))
  await client.close()
  expect(seen.filter(([name, context]) => name !== context)).toEqual([])
  expect(seen.length).toBeGreaterThan(2)
})
