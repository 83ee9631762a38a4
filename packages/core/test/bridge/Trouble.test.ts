import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { TransportError } from "mcp-negotiate"
import type { Host } from "mcp-negotiate/testkit"
import { describe, expect, test } from "vitest"
import { postModern } from "../Pair.ts"
import { bridgeTo, form, passing, run } from "./Rig.ts"
import { modern, scripted, textClient } from "./Scripted.ts"

const old = "2025-11-25"
const tool = { name: "tool" }
const done = () => ({ result: { resultType: "complete", done: true } })

describe.each([old, modern])("a %s server whose listing hangs", (far) => {
  const rig = Effect.gen(function* () {
    const server = yield* scripted(far, {}, { "tools/list": () => Effect.never, "tools/call": done })
    const client = yield* textClient(yield* bridgeTo(server.host, "stream"), "http", modern, { elicitation: {} })
    return { server, client, served: () => client.heard.filter(({ result }) => result?.done).length }
  })

  test("is asked for it once, and holds up only the calls of the first 2 seconds", () =>
    run(function* () {
      const { server, client, served } = yield* rig
      yield* Effect.replicateEffect(client.start("tools/call", tool), 8)
      yield* passing(1900, 100)
      expect(served()).toBe(0)
      yield* passing(100, 100)
      yield* Effect.replicateEffect(client.response, 8)
      yield* client.request("tools/call", tool)
      expect([served(), server.sent("tools/list").length]).toEqual([9, 1])
    }))

  test("serves calls though a client's own listing hangs too", () =>
    run(function* () {
      const { client, served } = yield* rig
      yield* Effect.andThen(client.start("tools/list"), passing(100, 100))
      yield* Effect.andThen(client.start("tools/call", tool), passing(4000, 100))
      yield* client.response
      yield* client.request("tools/call", tool)
      expect(served()).toBe(2)
    }))
})

test("an unchecked call takes its client's parameter headers to a modern server, and no others", () =>
  run(function* () {
    const server = yield* scripted(modern, {}, { "tools/call": done })
    const bridge = yield* bridgeTo(server.host, "http")
    yield* postModern(bridge.http(), "tools/call", tool, { "mcp-param-region": "north", cookie: "a=b" })
    const [{ headers }] = server.sent("tools/call")
    expect([headers["mcp-param-region"], headers.cookie]).toEqual(["north", undefined])
  }))

test("a call's headers are checked against a listing that comes in time", () =>
  run(function* () {
    const inputSchema = { properties: { region: { type: "string", "x-mcp-header": "Region" } } }
    const server = yield* scripted(old, {}, { "tools/list": () => ({ result: { tools: [{ ...tool, inputSchema }] } }) })
    const client = yield* textClient(yield* bridgeTo(server.host, "stream"), "http", modern)
    const reply = yield* client.request("tools/call", { ...tool, arguments: { region: "north" } })
    expect([reply.status, reply.error.code, server.sent("tools/call")]).toEqual([400, -32020, []])
  }))

describe.each([old, modern].flatMap((near) => [old, modern].map((far) => ({ near, far }))))(
  "a $near HTTP client gets 502 when a $far server",
  ({ near, far }) => {
    test.each([401, 403])("answers its call with %i", (status) =>
      run(function* () {
        const server = yield* scripted(
          far,
          {},
          { "a/call": () => ({ status, error: { code: 7, message: "Expired." } }) }
        )
        const client = yield* textClient(yield* bridgeTo(server.host, "http"), "http", near)
        expect(yield* client.request("a/call")).toMatchObject({
          status: 502,
          error: { message: expect.stringContaining(`HTTP ${status}`) }
        })
      })
    )

    test("answers its subscription with 403", () =>
      run(function* () {
        const refuse = () => ({ status: 403, error: { code: 7, message: "Expired." } })
        const server = yield* scripted(
          far,
          { resources: { subscribe: true } },
          { "subscriptions/listen": refuse, "resources/subscribe": refuse }
        )
        const client = yield* textClient(yield* bridgeTo(server.host, "http"), "http", near)
        const reply = yield* near === old
          ? client.request("resources/subscribe", { uri: "a:b" })
          : client.request("subscriptions/listen", { notifications: { resourceSubscriptions: ["a:b"] } })
        expect(reply.status).toBe(502)
      }))

    test("refuses the bridge from the start", () =>
      run(function* () {
        const refuse = () => ({ status: 401, error: { code: 7, message: "Bad token hunter2." } })
        const server = yield* scripted(far, {}, { initialize: refuse, "server/discover": refuse })
        const { described } = yield* textClient(yield* bridgeTo(server.host, "http"), "http", near)
        expect(described).toMatchObject({ status: 502, error: { message: expect.stringMatching(/401.*the bridge's/) } })
        expect(described.text).not.toContain("hunter2")
      }))
  }
)

describe.each([old, modern])("for a %s client, a server that keeps crashing", (near) => {
  const rig = Effect.fnUntraced(function* (on: string) {
    const server = yield* scripted(old, {}, { "a/call": done })
    const state = { on, starts: 0 }
    const crash = new TransportError({ kind: "closed", message: "it exited with code 3" })
    const host: Host = {
      ...server.host,
      accept: ({ send, incoming }) => {
        state.starts++
        const watched = Stream.tap(incoming, (frame) => ((frame as string).includes(state.on) ? crash : Effect.void))
        return server.host.accept({ send, incoming: watched })
      }
    }
    const bridge = yield* bridgeTo(host, "stream")
    return { state, connect: textClient(bridge, "http", near) }
  })

  test("is started after ever longer pauses, in which calls fail at once with the last reason", () =>
    run(function* () {
      const { state, connect } = yield* rig("a/call")
      const client = yield* connect
      const starts: Array<number> = []
      for (let second = 0; second < 100; second++) {
        const before = state.starts
        expect((yield* client.request("a/call")).error.message).toContain("exited with code 3")
        if (state.starts > before) starts.push(second)
        yield* TestClock.adjust(1000)
      }
      expect(starts).toEqual([1, 2, 4, 8, 16, 32, 62, 92])
      state.on = "nothing"
      yield* TestClock.adjust("30 seconds")
      expect((yield* client.request("a/call")).result).toMatchObject({ done: true })

      yield* TestClock.adjust("1 minute")
      state.on = "a/once"
      yield* client.request("a/once")
      expect((yield* client.request("a/call")).result).toMatchObject({ done: true })
    }))

  test("as it starts is not started for each new client", () =>
    run(function* () {
      const { state, connect } = yield* rig("jsonrpc")
      for (const { described } of yield* Effect.replicateEffect(connect, 20))
        expect(described.error.message).toContain("code 3")
      expect(state.starts).toBe(4)
    }))

  test("only on a probe is no crashing server", () =>
    run(function* () {
      const { connect } = yield* rig("server/discover")
      for (const client of yield* Effect.replicateEffect(connect, 5))
        expect((yield* client.request("a/call")).result).toMatchObject({ done: true })
    }))
})

test("a server that refuses some clients' handshakes is no crashing server", () =>
  run(function* () {
    const server = yield* scripted(
      old,
      {},
      {
        initialize: ({ params: { capabilities } }) =>
          capabilities.roots
            ? { result: { protocolVersion: old, capabilities: {} } }
            : { error: { code: -32602, message: "Needs roots." } }
      }
    )
    const bridge = yield* bridgeTo(server.host, "stream")
    for (const { described } of yield* Effect.replicateEffect(textClient(bridge, "http", old), 3))
      expect(described.error.message).toContain("Needs roots")
    expect((yield* textClient(bridge, "http", old, { roots: {} })).described).toHaveProperty("result")
  }))

describe("modern HTTP clients of a legacy server that asks", () => {
  const rig = Effect.fnUntraced(function* (pool: number) {
    const server = yield* scripted(
      old,
      {},
      {
        "tools/call": ({ params: { name } }, { send, answer }) =>
          name === "tool"
            ? done()
            : Effect.andThen(send({ id: 1, method: name, params: form("?") }), Effect.map(answer, done))
      }
    )
    const bridge = yield* bridgeTo(server.host, "stream", { pool, inputTimeout: "1 minute" })
    return { server, client: yield* textClient(bridge, "http", modern, { elicitation: {}, roots: {} }) }
  })

  test("are not held up by questions that nobody answers, whose extra processes end with them", () =>
    run(function* () {
      const { server, client } = yield* rig(2)
      yield* Effect.replicateEffect(client.request("tools/call", { name: "elicitation/create" }), 2)
      yield* Effect.andThen(client.start("tools/call", tool), passing(2000, 500))
      expect([(yield* client.response).result.done, server.running.now]).toEqual([true, 3])
      yield* passing(60_000, 5000)
      expect(server.running.now).toBe(2)
    }))

  test("all reach one process if the pool is of one", () =>
    run(function* () {
      const { server, client } = yield* rig(1)
      yield* client.request("tools/call", { name: "elicitation/create" })
      yield* Effect.andThen(client.start("tools/call", tool), passing(10_000, 1000))
      expect([server.sent("tools/call").length, server.running.ever]).toEqual([1, 1])
    }))

  test("are asked for roots only by the tools that have asked for them", () =>
    run(function* () {
      const { client } = yield* rig(2)
      const { result } = yield* client.request("tools/call", { name: "roots/list" })
      const inputResponses = { [Object.keys(result.inputRequests).join()]: { roots: [] } }
      yield* client.request("tools/call", { name: "roots/list", requestState: result.requestState, inputResponses })
      expect((yield* client.request("tools/call", tool)).result).toMatchObject({ done: true })
    }))
})
