import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { Bridge, type HttpEndpoint, RpcError, Server, Transport, TransportError } from "mcp-negotiate"
import { Link } from "mcp-negotiate/testkit"
import { expect, test } from "vitest"
import { accept, answering, bridgeTo, clientOf, form, puppet, round, run } from "./Rig.ts"

const tool = { name: "tool" }

const unstartable = (options?: Bridge.Options) =>
  Effect.provideService(Bridge.make(options), Transport, {
    kind: "stream",
    name: "stdio",
    restartable: true,
    open: () => new TransportError({ kind: "closed", message: "it exited with code 1", stderr: "another's log" })
  })

test("a tool is called though the server cannot list its tools", () =>
  run(function* () {
    const server = yield* Server.make({
      info: { name: "far", version: "1" },
      era: "legacy",
      handlers: {
        "tools/list": () => new RpcError({ code: -32603, message: "The catalogue is down." }),
        "tools/call": () => Effect.succeed({ done: true })
      }
    })
    expect((yield* round(yield* bridgeTo(server, "stream"))).result).toMatchObject({ done: true })
  }))

test("a slow answer reaches its call though no connection is free to list the tools again", () =>
  run(function* () {
    const { host, started } = yield* puppet
    const bridge = yield* bridgeTo(host, "stream", { connections: 1 })
    const first = yield* Effect.forkChild(round(bridge))
    const process = yield* started
    const { id } = yield* process.next("tools/call")
    yield* process.send({ id: "q", method: "elicitation/create", params: form("?") })
    const question = yield* Fiber.join(first)
    yield* TestClock.adjust("2 minutes")
    yield* Effect.forkChild(Effect.flatMap(process.next(), ({ result }) => process.send({ id, result })))
    expect((yield* round(bridge, answering(question, accept("slow")))).result).toMatchObject(accept("slow"))
  }))

test.each([
  ["http", false],
  ["stream", true]
] as const)("a client on %s is told why the server went; shown its stderr: %s", (kind, shown) =>
  run(function* () {
    const client = yield* clientOf(yield* unstartable(), kind, { mode: "2026-07-28" })
    const { message } = yield* Effect.flip(client.request("a/any"))
    expect(message).toContain("exited with code 1")
    expect(message.includes("another's log")).toBe(shown)
  })
)

test("a handshake that fails leaves no session", () =>
  run(function* () {
    const bridge = yield* unstartable({ limits: { sessions: 1 } })
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } }
    const handshake = Link.http(bridge).exchange({
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })
    })
    for (const { body } of yield* Effect.replicateEffect(handshake, 2)) expect(body).toContain("exited with code 1")
  }))

test.each([
  [undefined, "Success"],
  ["1 minute", "Failure"]
] as const)("with a timeout of %s, a call of an hour ends in %s", (timeout, outcome) =>
  run(function* () {
    const { host, started } = yield* puppet
    const client = yield* clientOf(yield* bridgeTo(host, "stream", { upstream: { timeout } }), "stream")
    const call = yield* Effect.forkChild(client.request("tools/call", tool, { timeout: "1 day" }))
    const process = yield* started
    const { id } = yield* process.next("tools/call")
    yield* Effect.andThen(TestClock.adjust("1 hour"), process.send({ id, result: {} }))
    expect((yield* Fiber.await(call))._tag).toBe(outcome)
  })
)

test.each(["legacy", "modern"])("a %s client hears of changes again after the server has refused for a while", (mode) =>
  run(function* () {
    const replica = Server.make({
      info: { name: "far", version: "1" },
      era: "modern",
      handlers: { "tools/list": () => Effect.succeed({ tools: [] }) }
    })
    const [first, second] = [yield* replica, yield* replica]
    let serving = first.http()
    const balancer: HttpEndpoint = { limits: first.limits, handle: (...exchange) => serving.handle(...exchange) }
    const client = yield* clientOf(yield* bridgeTo({ ...first, http: () => balancer }, "http"), "stream", { mode })
    const changes = yield* client.listen({ toolsListChanged: true })
    serving = second.http({ authenticate: () => Effect.fail({ status: 401, message: "Not now." }) })
    yield* Effect.andThen(first.drain, Effect.replicateEffect(TestClock.adjust("1 second"), 5))
    serving = second.http()
    yield* Effect.replicateEffect(TestClock.adjust("10 seconds"), 6)
    yield* second.publish("notifications/tools/list_changed")
    expect(yield* Stream.runCollect(Stream.take(changes, 1))).toHaveLength(1)
  })
)
