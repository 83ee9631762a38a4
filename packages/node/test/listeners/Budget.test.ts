/** What Node's listeners do for the memory budget. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Server } from "mcp-negotiate"
import { HttpListener, WebSocketListener } from "mcp-negotiate/node"
import { subscribe, unsubscribe } from "node:diagnostics_channel"
import { once } from "node:events"
import * as Http from "node:http"
import * as Net from "node:net"
import { expect, onTestFinished, test, vi } from "vitest"
import { WebSocket } from "ws"
import * as IdleConnections from "../../src/listeners/IdleConnections.ts"

const _meta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {}
}
const call = (method: string, length = 0) =>
  JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { _meta, text: "x".repeat(length) } })
const headersOf = (method: string) => ({
  "content-type": "application/json",
  "mcp-protocol-version": "2026-07-28",
  "mcp-method": method
})

const served = <A>(
  start: (server: Server.Server) => Effect.Effect<A, unknown, Scope.Scope>,
  use: (listening: A, running: () => number) => Promise<void>
) => {
  let running = 0
  const wait = () =>
    Effect.ensuring(
      Effect.andThen(
        Effect.sync(() => running++),
        Effect.never
      ),
      Effect.sync(() => running--)
    )
  const handlers = { wait, echo: (params: Record<string, unknown>) => Effect.succeed(params) }
  return Server.make({ info: { name: "small", version: "1" }, handlers, limits: { memoryBytes: 8e6 } }).pipe(
    Effect.flatMap(start),
    Effect.flatMap((listening) => Effect.promise(() => use(listening, () => running))),
    Effect.scoped,
    Effect.runPromise
  )
}

const eventually = (check: () => void) => vi.waitFor(check, { timeout: 60_000 })

test("requests that are pipelined on a connection end with it", () =>
  served(HttpListener.listen, async ({ port }, running) => {
    const head = Object.entries({ host: "localhost", ...headersOf("wait"), "content-length": call("wait").length })
    const request = `POST /mcp HTTP/1.1\r\n${head.map((pair) => `${pair.join(": ")}\r\n`).join("")}\r\n${call("wait")}`
    const socket = Net.connect(port, "127.0.0.1")
    socket.write(request.repeat(20))
    await eventually(() => expect(running()).toBe(20))
    socket.destroy()
    await eventually(() => expect(running()).toBe(0))
  }))

test("a body reaches the server though another listener reads it too", () =>
  served(
    (server) => HttpListener.handler(server.http()),
    async (handler) => {
      let logged = 0
      const listener = Http.createServer((request, response) =>
        handler(
          request.on("data", ({ length }) => (logged += length)),
          response
        )
      ).listen(0, "127.0.0.1")
      onTestFinished(() => listener.close().closeAllConnections())
      await once(listener, "listening")
      const body = call("echo", 1e6)
      const url = `http://127.0.0.1:${(listener.address() as Net.AddressInfo).port}/mcp`
      const { result } = await (await fetch(url, { method: "POST", headers: headersOf("echo"), body })).json()
      expect([result.text.length, logged]).toEqual([1e6, body.length])
    }
  ))

test.each([
  ["is freed as it comes", false],
  ["stays whole for another listener", true]
])("the rest of a refused body %s", (_, isWatched) =>
  served(HttpListener.listen, async ({ port }) => {
    const started = new Promise<Http.IncomingMessage>((resolve) => {
      const onStart = (message) => resolve(message.request)
      subscribe("http.server.request.start", onStart)
      onTestFinished(() => void unsubscribe("http.server.request.start", onStart))
    })
    const socket = Net.connect(port, "127.0.0.1")
    socket.write("POST /elsewhere HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1000000\r\n\r\n")
    expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 404/)
    const request = await started
    const push = vi.spyOn(request, "push")
    if (isWatched) request.on("data", () => {})
    socket.write("x".repeat(1e6))
    await once(request, "end")
    socket.destroy()
    const lengths = push.mock.calls.flatMap(([piece]) => piece?.length ?? [])
    expect(lengths.includes(0)).toBe(!isWatched)
    expect(lengths.some((length) => length >= 16 * 1024)).toBe(isWatched)
  })
)

test("a WebSocket's message counts while it arrives, and one that can never fit closes it", () =>
  served(WebSocketListener.listen, async ({ url }) => {
    const socket = new WebSocket(url)
    await once(socket, "open")
    for (let round = 0; round < 5; round++) {
      socket.send(call("echo", 2e6))
      expect(JSON.parse(String((await once(socket, "message"))[0])).result.text).toHaveLength(2e6)
    }
    socket.send("x".repeat(4e6), { fin: false })
    expect((await once(socket, "close"))[0]).toBe(1013)
  }))

test("past the bound, the connections that have been idle longest are closed, and never one with a request", () => {
  const listener = Http.createServer().removeAllListeners("connection")
  const { busy, rest } = IdleConnections.bound(listener, { memoryBytes: 1 })
  const sockets = Array.from({ length: 1025 }, () => new Net.Socket())
  for (const [at, socket] of sockets.entries()) {
    listener.emit("connection", socket)
    if (at === 0) busy(socket)
  }
  const closed = () => sockets.flatMap(({ destroyed }, at) => (destroyed ? [at] : []))
  expect(closed()).toEqual([])
  rest(sockets[0]!)
  expect(closed()).toEqual(Array.from({ length: 128 }, (_, at) => at + 1))
})
