import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Mcp from "mcp-negotiate"
import * as Node from "mcp-negotiate/node"
import { once } from "node:events"
import * as Net from "node:net"
import { text } from "node:stream/consumers"
import { MessageChannel } from "node:worker_threads"
import { describe, expect, it, vi } from "vitest"
import { WebSocket } from "ws"
import { freePort } from "../../../../test/FreePort.mjs"

const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))
const limits = { ...Mcp.defaultLimits, messageBytes: 200_000 }
const serverOf = (accept: (connection: Mcp.Connection) => Effect.Effect<unknown, unknown>) => ({
  limits,
  drain: Effect.void,
  accept: (connection: Mcp.Connection) => Effect.ignore(accept(connection))
})
const echo = serverOf(({ send, incoming }) => Stream.runForEach(incoming, (frame) => send(frame as string)))
const open = (transport: Mcp.Transport) => (transport as Mcp.StreamTransport).open(limits)

describe.each<[string, (server: typeof echo) => Effect.Effect<Mcp.Transport, unknown, Scope.Scope>]>([
  ["TCP", (server) => Effect.map(Node.SocketListener.listen(server), Node.SocketTransport.make)],
  [
    "a WebSocket",
    (it) => Effect.map(Node.WebSocketListener.listen(it), ({ url }) => Node.NodeWebSocketTransport.make(url))
  ],
  [
    "a port",
    (server) => {
      const { port1, port2 } = new MessageChannel()
      const serving = Effect.scoped(Effect.flatMap(open(Mcp.MessagePortTransport.make(port2)), server.accept))
      return Effect.as(Effect.forkScoped(serving), Mcp.MessagePortTransport.make(port1))
    }
  ]
])("on %s", (_, connect) => {
  it("a reader that stalls holds up the writer, and loses nothing", () =>
    run(
      Effect.gen(function* () {
        let sent = 0
        const flood = serverOf(({ send, incoming }) =>
          Effect.andThen(
            Stream.runHead(incoming),
            Effect.replicateEffect(
              Effect.map(send("x".repeat(100_000)), () => sent++),
              600,
              { discard: true }
            )
          )
        )
        const { send, incoming } = yield* Effect.flatMap(connect(flood), open)
        yield* send("go")
        let before = 0
        yield* Effect.promise(() => vi.waitUntil(() => before === (before = sent) && sent > 0, 60_000))
        expect(sent).toBeLessThan(300)
        expect(yield* Stream.runCount(incoming)).toBe(600)
      })
    ))
})

describe("a socket listener", () => {
  const exchange = (input: string) =>
    run(
      Effect.flatMap(Node.SocketListener.listen(echo), (target) =>
        Effect.promise(() => text(Net.connect(target as Net.NetConnectOpts).end(input)))
      )
    )

  it("answers a client that has ended its half", async () => {
    expect(await exchange("a\nb")).toBe("a\nb\n")
  })

  it("serves nothing from a web page's POST", async () => {
    expect(await exchange('POST / HTTP/1.1\r\nHost: a\r\n\r\n{"jsonrpc":"2.0"}\n')).toBe("")
  })

  it("drains, then ends its connections and is unreachable", () =>
    run(
      Effect.gen(function* () {
        const [accepted, stop] = [Deferred.makeUnsafe<Mcp.Connection>(), Deferred.makeUnsafe<void>()]
        const listening = Deferred.makeUnsafe<Mcp.Transport>()
        const server = {
          ...serverOf((connection) => Effect.andThen(Deferred.succeed(accepted, connection), Effect.never)),
          drain: Effect.ignore(Effect.flatMap(Deferred.await(accepted), ({ send }) => send("drained")))
        }
        const serving = yield* Node.SocketListener.listen(server).pipe(
          Effect.flatMap((target) => Deferred.succeed(listening, Node.SocketTransport.make(target))),
          Effect.andThen(Deferred.await(stop)),
          Effect.scoped,
          Effect.forkChild
        )
        const transport = yield* Deferred.await(listening)
        const { incoming } = yield* open(transport)
        yield* Effect.andThen(Deferred.await(accepted), Deferred.succeed(stop, undefined))
        expect(yield* Stream.runCollect(incoming)).toEqual(["drained"])
        yield* Fiber.join(serving)
        expect(yield* Effect.flip(open(transport))).toMatchObject({ kind: "unreachable" })
      })
    ))
})

describe("a WebSocket", () => {
  const listening = Node.WebSocketListener.listen(echo, { origins: ["https://App.test/"] })

  it("is refused to a page whose origin is not listed", () =>
    run(
      Effect.gen(function* () {
        const { url, port } = yield* listening
        const from = (origin: string) =>
          open(Node.NodeWebSocketTransport.make(`${url}?secret`, { headers: { origin } }))
        yield* from("https://app.test")
        expect(yield* Effect.flip(from("https://other.test"))).toMatchObject({
          kind: "unreachable",
          message: `could not open a WebSocket to ws://127.0.0.1:${port} (status 403)`
        })
      })
    ))

  it("is closed, with the reason, by a message far past the limit", async () => {
    const error = await run(
      Effect.gen(function* () {
        const { send, incoming } = yield* open(Node.NodeWebSocketTransport.make((yield* listening).url))
        yield* send("x".repeat(1e6))
        return yield* Effect.flip(Stream.runDrain(incoming))
      })
    )
    expect(error.message).toMatch(/too large for the peer \(1009\)/)
  })

  it("uses the global WebSocket, which takes no headers", async ({ onTestFinished }) => {
    vi.stubGlobal("WebSocket", globalThis.WebSocket ?? WebSocket)
    onTestFinished(() => void vi.unstubAllGlobals())
    await run(
      Effect.gen(function* () {
        const transport = Mcp.WebSocketTransport.make((yield* listening).url)
        const { send, incoming } = yield* open(transport)
        yield* send("é")
        expect(yield* Stream.runCollect(Stream.take(incoming, 1))).toEqual(["é"])
        expect((yield* Effect.flip(open(Mcp.Wrap.headers(transport, { a: "b" })))).message).toMatch(
          /cannot send headers/
        )
      })
    )
  })
})

describe("a port whose peer knows nothing of our flow control", () => {
  it("is never waited for, and may post objects", () =>
    run(
      Effect.gen(function* () {
        const { port1, port2 } = new MessageChannel()
        const { send, incoming } = yield* open(Mcp.MessagePortTransport.make(port1))
        yield* Effect.replicateEffect(send("x".repeat(100_000)), 30)
        port2.postMessage({ id: 1 })
        port2.close()
        expect(yield* Stream.runCollect(incoming)).toEqual(['{"id":1}'])
      })
    ))

  it("is cut off when it floods a reader that has stalled", () =>
    run(
      Effect.gen(function* () {
        const { port1, port2 } = new MessageChannel()
        const { incoming } = yield* open(Mcp.MessagePortTransport.make(port1))
        const closed = once(
          port2.on("message", () => {}),
          "close"
        )
        for (let count = 0; count < 50; count++) port2.postMessage("x".repeat(100_000))
        yield* Effect.promise(() => closed)
        expect((yield* Effect.flip(Stream.runDrain(incoming))).message).toMatch(/more than had been read/)
      })
    ))
})

it("a WebSocket that cannot connect is unreachable", async () => {
  const transport = Node.NodeWebSocketTransport.make(`ws://127.0.0.1:${await freePort()}`)
  const { kind, message } = await run(Effect.flip(open(transport)))
  expect([kind, message]).toEqual(["unreachable", expect.stringContaining("ECONNREFUSED")])
})
