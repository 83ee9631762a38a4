import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { type JsonObject, Mcp, Sdk, Server } from "mcp-negotiate"
import { Link } from "mcp-negotiate/testkit"
import { describe, expect, onTestFinished, test, vi } from "vitest"
import { bridgeTo, clientOf, type Message, puppet, run } from "./Rig.ts"

const tool = { name: "tool" }
const roots = { roots: [{ uri: "file:///a" }] }

describe.each(["stream", "http"] as const)("on %s", (kind) => {
  test("each legacy session has its own process, which can ask it anything outside a call", () =>
    run(function* () {
      const { host, started } = yield* puppet
      const bridge = yield* bridgeTo(host, "stream")
      for (const name of ["one", "two"]) {
        const answers = { "roots/list": () => Effect.succeed(roots), "a/who": () => Effect.succeed({ name }) }
        const client = yield* clientOf(bridge, kind, { mode: "legacy", answers, info: { name, version: "1" } })
        const connecting = yield* Effect.forkChild(client.verdict)
        const process = yield* started
        yield* process.next("notifications/initialized")
        yield* process.send({ id: 1, method: "roots/list" })
        expect((yield* process.next()).result).toEqual(roots)
        yield* process.send({ id: 2, method: "a/who" })
        expect((yield* process.next()).result).toEqual({ name })
        yield* Fiber.join(connecting)
        yield* client.notify("notifications/roots/list_changed")
        yield* process.next("notifications/roots/list_changed")
        expect(process.heard[1]?.params).toMatchObject({ clientInfo: { name }, capabilities: { roots: {} } })
      }
    }))

  test.each(["legacy", "modern"])("a %s client hears of a change to a part of the resource that it watches", (mode) =>
    run(function* () {
      const { host, started } = yield* puppet
      const client = yield* clientOf(yield* bridgeTo(host, "stream"), kind, { mode })
      const changes = yield* client.listen({ resourceSubscriptions: ["file:///a"] })
      const process = yield* started
      for (const uri of ["file:///ab", "file:///a/b", "file:///a"]) {
        yield* process.send({ method: "notifications/resources/updated", params: { uri } })
      }
      expect(yield* Stream.runCollect(Stream.take(changes, 1))).toMatchObject([{ params: { uri: "file:///a/b" } }])
    })
  )

  test("a session's process ends with it", () =>
    run(function* () {
      const { host, started } = yield* puppet
      const bridge = yield* bridgeTo(host, "stream")
      yield* Effect.scoped(Effect.flatMap(clientOf(bridge, kind, { mode: "legacy" }), ({ verdict }) => verdict))
      const process = yield* started
      yield* process.exited
      expect(process.running).toBe(false)
    }))

  test.each(["legacy", "modern"])("a crash fails a %s client's call, and its next call restarts the server", (mode) =>
    run(function* () {
      const { host, started } = yield* puppet
      const client = yield* clientOf(yield* bridgeTo(host, "stream"), kind, { mode })
      const lost = yield* Effect.forkChild(Effect.flip(client.request("tools/call", tool)))
      const process = yield* started
      yield* Effect.andThen(process.next("tools/call"), process.crash)
      expect((yield* Fiber.join(lost)).message).toMatch(/Behind the bridge: .*may or may not have run/)
      expect(yield* client.request("tools/list")).toMatchObject({ tools: [] })
    })
  )
})

test.each(["legacy", "modern"])("the process of an idle %s HTTP client ends", (mode) =>
  run(function* () {
    const { host, started } = yield* puppet
    yield* (yield* clientOf(yield* bridgeTo(host, "stream"), "http", { mode })).discover
    const process = yield* started
    yield* TestClock.adjust("29 minutes")
    expect(process.running).toBe(true)
    yield* TestClock.adjust("2 minutes")
    yield* process.exited
  })
)

test("at the limit an idle session makes room and can come back, and a busy one does not", () =>
  run(function* () {
    const { host, started, all } = yield* puppet
    const bridge = yield* bridgeTo(host, "stream", { connections: 1 })
    const legacy = clientOf(bridge, "http", { mode: "legacy" })
    const [first, second] = [yield* legacy, yield* legacy]
    for (const client of [first, second]) yield* Effect.andThen(client.request("tools/list"), started)
    yield* Effect.forkChild(first.request("tools/call", tool))
    yield* (yield* started).next("tools/call")
    expect(all.map(({ running }) => running)).toEqual([false, false, true])
    expect((yield* Effect.flip(second.request("tools/list"))).message).toContain("connections limit of 1")
  }))

describe("a host on a stream has one copy of its server", () => {
  const envelope = (capabilities: JsonObject) => ({
    _meta: {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": capabilities
    }
  })
  const handshake = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } }

  test.each([
    ["initializes after its probe", true, "initialize", handshake],
    ["gives up on its probe", false, "initialize", handshake],
    ["declares more than in its probe", true, "tools/list", envelope({ elicitation: {} })]
  ])("when it %s", (_, patient, method, params) =>
    run(function* () {
      const { host, all } = yield* puppet
      const copies: Array<number> = []
      const accept: typeof host.accept = (connection) =>
        Effect.suspend(() => {
          copies.push(all.filter(({ running }) => running).length + 1)
          return host.accept(connection)
        })
      const bridge = yield* bridgeTo({ ...host, accept }, "stream")
      const { send, incoming } = yield* Link.stream(bridge).open(bridge.limits)
      const replies = yield* Stream.toQueue(incoming, { capacity: 4 })
      const reply = Effect.map(Queue.take(replies), (text): Message => JSON.parse(text as string))
      yield* send(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "server/discover", params: envelope({}) }))
      if (patient) yield* reply
      yield* send(JSON.stringify({ jsonrpc: "2.0", id: 2, method, params }))
      expect(yield* Effect.repeat(reply, { until: ({ id }) => id === 2 })).toHaveProperty("result")
      expect(Math.max(...copies)).toBe(1)
    })
  )

  test("when it sends a notification, which declares no capabilities", () =>
    run(function* () {
      const { host, started, all } = yield* puppet
      const client = yield* clientOf(yield* bridgeTo(host, "stream"), "stream", { capabilities: { roots: {} } })
      yield* Effect.andThen(client.request("tools/list"), client.notify("a/note"))
      yield* (yield* started).next("a/note")
      expect(all).toHaveLength(1)
    }))
})

test("a session is offered a legacy server's tasks only if it has its connection to itself", () =>
  run(function* () {
    const bridge = yield* bridgeTo((yield* puppet).host, "stream")
    const stateless = { ...bridge, http: () => bridge.http({ stateless: true }) }
    const offered = (near: Server.Server, mode: string) =>
      Effect.flatMap(clientOf(near, "http", { mode }), ({ discover }) =>
        Effect.map(discover, ({ capabilities = {} }) => "tasks" in capabilities)
      )
    const all = [offered(bridge, "legacy"), offered(bridge, "modern"), offered(stateless, "legacy")]
    expect(yield* Effect.all(all)).toEqual([true, false, false])
  }))

test("a pool of no connections is refused", () =>
  expect(
    run(function* () {
      yield* bridgeTo((yield* puppet).host, "stream", { pool: 0 })
    })
  ).rejects.toThrow("pool must be a whole number above zero"))

describe("in process", () => {
  const clientInfo = { name: "sdk", version: "1" }

  test("an SDK's legacy handshake reaches a modern server, and closing is reported once", () =>
    run(function* () {
      const info = { name: "far", version: "1" }
      const channel = Sdk.transport(Link.stream(yield* Server.make({ info, era: "modern", handlers: {} })))
      let closes = 0
      channel.onclose = () => closes++
      const reply = new Promise((resolve) => (channel.onmessage = resolve))
      yield* Effect.promise(async () => {
        await channel.start()
        const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo }
        await channel.send({ jsonrpc: "2.0", id: 0, method: "initialize", params })
        expect(await reply).toMatchObject({ id: 0, result: { protocolVersion: "2025-06-18", serverInfo: info } })
        await Promise.all([channel.close(), channel.close()])
        await expect(channel.send({})).rejects.toThrow("closed")
      })
      expect(closes).toBe(1)
    }))

  test("a server that cannot be made fails the request, and its cause is logged off stdout", async () => {
    const [stdout, stderr] = (["log", "error"] as const).map((name) => vi.spyOn(console, name).mockReturnValue())
    onTestFinished(() => void vi.restoreAllMocks())
    const server = Sdk.server(() => Promise.reject(new Error("secret")))
    const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo }
    const body = JSON.stringify({ jsonrpc: "2.0", id: 0, method: "initialize", params })
    const headers = { "content-type": "application/json" }
    const reply = await (
      await server.fetch(new Request("http://localhost/mcp", { method: "POST", headers, body }))
    ).text()
    await server.close()
    expect(reply).toContain("could not be made")
    expect(reply).not.toContain("secret")
    expect(stdout).not.toHaveBeenCalled()
    expect(stderr?.mock.calls.join()).toContain("secret")
  })

  test("a legacy server with the SDK's shape serves a modern client, and is closed with the wrapper", async () => {
    let closes = 0
    const server = Sdk.server(() => ({
      connect: async (channel) => {
        channel.onclose = () => closes++
        channel.onmessage = (message) => {
          const { id, method } = message as { id?: number; method: string }
          const result = { protocolVersion: "2025-06-18", capabilities: {}, serverInfo: clientInfo, method }
          if (id !== undefined) void channel.send({ jsonrpc: "2.0", id, result })
        }
        await channel.start()
      }
    }))
    const client = await Mcp.connect({
      kind: "exchange",
      name: "fetch",
      credentials: false,
      exchange: (request) =>
        Effect.promise(async () => {
          const response = await server.fetch(new Request("http://localhost/mcp", request as RequestInit))
          return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() }
        })
    })
    expect(await client.request("a/any")).toMatchObject({ method: "a/any", resultType: "complete" })
    await Promise.all([client.close(), server.close()])
    expect(closes).toBe(1)
  })
})
