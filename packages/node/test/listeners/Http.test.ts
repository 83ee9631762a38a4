import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Mcp from "mcp-negotiate"
import { HttpListener, NodeHttpTransport } from "mcp-negotiate/node"
import { once } from "node:events"
import * as Http from "node:http"
import * as Net from "node:net"
import { json, text } from "node:stream/consumers"
import { describe, expect, it, onTestFinished, vi } from "vitest"

const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))
const post = (transport: Mcp.ExchangeTransport, body = "{}") =>
  Effect.flatMap(transport.exchange({ method: "POST", headers: {}, body }), (reply) =>
    Effect.map(
      typeof reply.body === "string" ? Effect.succeed(reply.body) : Stream.mkString(reply.body),
      (it) => `${reply.status} ${it}`
    )
  ).pipe(Effect.scoped)

const serve = async (listener: Http.RequestListener) => {
  const server = Http.createServer(listener).listen(0, "127.0.0.1")
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, "listening")
  return { server, url: `http://127.0.0.1:${(server.address() as Net.AddressInfo).port}/mcp` }
}

describe.each([
  ["fetch", Mcp.HttpTransport.make],
  ["node:http", NodeHttpTransport.make]
])("a client on %s", (_, make) => {
  it("reports a refused connection as unreachable, without the URL's secrets", async () => {
    const { server, url } = await serve(() => {})
    await once(server.close(), "close")
    const error = await run(Effect.flip(post(make(`${url.replace("//", "//me:secret@")}?secret`))))
    expect(error).toMatchObject({
      kind: "unreachable",
      message: `could not connect to ${new URL(url).origin} (ECONNREFUSED)`
    })
  })

  it("reports a failed TLS handshake as unreachable", async () => {
    const { url } = await serve(() => {})
    expect((await run(Effect.flip(post(make(url.replace("http", "https")))))).kind).toBe("unreachable")
  })

  it("never sends a request again when a reused connection breaks under it", async () => {
    let requests = 0
    const { url } = await serve((request, response) => (++requests < 4 ? response.end() : request.socket.destroy()))
    const error = await run(Effect.flip(Effect.forever(post(make(url)))))
    expect([error.kind, requests]).toEqual(["network", 4])
  })

  it("fails a body that breaks off", async () => {
    const { url } = await serve((request, response) => response.write("half", () => request.socket.destroy()))
    expect((await run(Effect.flip(post(make(url))))).kind).toBe("network")
  })

  it("follows a redirect within the origin, and carries no header out of it", async () => {
    let strays = 0
    const other = await serve((_, response) => response.end(`${++strays}`))
    const { url } = await serve(async (request, response) => {
      if (request.url === "/mcp/") return response.end(`${String(request.headers["x-key"])} ${await text(request)}`)
      response.writeHead(307, { location: request.url === "/mcp" ? "/mcp/" : other.url }).end()
    })
    const options = { headers: { "x-key": "k" } }
    expect(await run(post(make(url, options)))).toBe("200 k {}")
    expect([await run(post(make(`${url}?away`, options))), strays]).toEqual(["307 ", 0])
  })
})

describe("a client on node:http", () => {
  it("keeps its connections alive", async () => {
    const sockets = new Set<unknown>()
    const { url } = await serve((request, response) => (sockets.add(request.socket), response.end("ok")))
    await run(Effect.replicateEffect(post(NodeHttpTransport.make(url)), 20))
    expect(sockets.size).toBeLessThanOrEqual(2)
  })

  it("keeps a connection whose stream ends just after the reader has all it wants", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout"] })
    onTestFinished(() => void vi.useRealTimers())
    let open: Http.ServerResponse | undefined
    const { url } = await serve((_, response) => (open = response).write("data: 1\n\n"))
    const agent = new Http.Agent({ keepAlive: true })
    await run(NodeHttpTransport.make(url, { agent }).exchange({ method: "GET", headers: {} }))
    open!.end()
    const [socket] = await once(agent, "free")
    vi.runAllTimers()
    expect(socket.destroyed).toBe(false)
  })

  it("loses no request to an idle connection that the server has just closed", async () => {
    let requests = 0
    const { server, url } = await serve((_, response) => response.end(`${++requests}`))
    const transport = NodeHttpTransport.make(url)
    for (let call = 1; call <= 20; call++) {
      expect(await run(post(transport))).toBe(`200 ${call}`)
      await new Promise((resolve) => setImmediate(resolve))
      server.closeAllConnections()
    }
  })
})

describe("a listener", () => {
  const limits = { ...Mcp.defaultLimits, messageBytes: 10_000 }
  const echo: Mcp.HttpEndpoint["handle"] = ({ body }, { reply }) =>
    Effect.sync(() => (typeof body === "string" ? reply(200, {}, body) : reply(413, {}, "too large")))
  const serverOf = (handle = echo, drain: Effect.Effect<void> = Effect.void) => ({
    http: () => ({ limits, handle }),
    drain
  })

  it("binds loopback unless told otherwise, and accepts any host only beyond it", async () => {
    const given: Array<unknown> = []
    const server = { ...serverOf(), http: (it?: Mcp.HttpOptions) => (given.push(it?.allowedHosts), serverOf().http()) }
    for (const host of [undefined, ""]) {
      const { url, port } = await run(HttpListener.listen(server, { host, path: "/a" }))
      expect(url).toBe(`http://127.0.0.1:${port}/a`)
    }
    await run(HttpListener.listen(server, { host: "0.0.0.0" }))
    await run(HttpListener.listen(server, { host: "0.0.0.0", allowedHosts: ["a"] }))
    expect(given).toEqual([undefined, undefined, "any", ["a"]])
  })

  it("says that a port is busy, or is no port", async () => {
    const busy = Effect.flatMap(HttpListener.listen(serverOf()), ({ port }) =>
      HttpListener.listen(serverOf(), { port })
    )
    expect((await run(Effect.flip(busy))).message).toMatch(/^could not listen on port \d+ of 127.0.0.1: it is already/)
    expect((await run(Effect.flip(HttpListener.listen(serverOf(), { port: 70_000 })))).message).toMatch(/0 to 65535/)
  })

  it.for(["keep-alive", "close"])("gets its refusal to a client that reads only after sending (%s)", (connection) =>
    run(
      Effect.flatMap(HttpListener.listen(serverOf()), ({ port }) =>
        Effect.promise(async () => {
          const socket = Net.connect(port, "127.0.0.1")
          socket.write(`POST /mcp HTTP/1.1\r\nhost: a\r\nconnection: ${connection}\r\ncontent-length: 20000000\r\n\r\n`)
          await new Promise((sent) => socket.write(Buffer.alloc(20_000_000), sent))
          expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 413[^]*too large$/)
          socket.destroy()
        })
      )
    )
  )

  it("on closing accepts nobody new, and finishes even a large answer that is in flight", () =>
    run(
      Effect.gen(function* () {
        const [arrived, draining, release] = [0, 1, 2].map(() => Deferred.makeUnsafe<void>())
        const handle: typeof echo = (_, { reply }) =>
          Deferred.succeed(arrived!, undefined).pipe(
            Effect.andThen(Deferred.await(release!)),
            Effect.map(() => reply(200, {}, "x".repeat(20e6)))
          )
        const scope = yield* Scope.make()
        const server = serverOf(handle, Effect.asVoid(Deferred.succeed(draining!, undefined)))
        const { url } = yield* Scope.provide(HttpListener.listen(server, { grace: "1 hour" }), scope)
        const call = yield* Effect.forkChild(post(NodeHttpTransport.make(url)))
        yield* Deferred.await(arrived!)
        const closing = yield* Effect.forkChild(Scope.close(scope, Exit.void))
        yield* Deferred.await(draining!)
        expect((yield* Effect.flip(post(NodeHttpTransport.make(url)))).kind).toBe("unreachable")
        yield* Deferred.succeed(release!, undefined)
        expect((yield* Fiber.join(call)).length).toBe(20e6 + 4)
        yield* Fiber.join(closing)
      })
    ))

  it("when interrupted, interrupts what outlasts the grace", () =>
    run(
      Effect.gen(function* () {
        const [arrived, interrupted] = [0, 1].map(() => Deferred.makeUnsafe<void>())
        const listening = Deferred.makeUnsafe<string>()
        const handle = () =>
          Effect.andThen(Deferred.succeed(arrived!, undefined), Effect.never).pipe(
            Effect.onInterrupt(() => Deferred.succeed(interrupted!, undefined))
          )
        const server = yield* HttpListener.listen(serverOf(handle, Effect.never), { grace: 10 }).pipe(
          Effect.flatMap(({ url }) => Deferred.succeed(listening, url)),
          Effect.andThen(Effect.never),
          Effect.scoped,
          Effect.forkChild
        )
        const call = yield* Effect.forkChild(post(NodeHttpTransport.make(yield* Deferred.await(listening))))
        yield* Deferred.await(arrived!)
        yield* Fiber.interrupt(server)
        yield* Deferred.await(interrupted!)
        expect((yield* Effect.flip(Fiber.join(call))).kind).toBe("network")
      })
    ))

  it("serves inside another server, also behind a body parser", async () => {
    const handler = await run(HttpListener.handler(serverOf().http()))
    const plain = await serve(handler)
    const parsed = await serve(async (request, response) =>
      handler(Object.assign(request, { body: await json(request) }), response)
    )
    for (const { url } of [plain, parsed])
      expect(await run(post(NodeHttpTransport.make(url), '["é"]'))).toBe('200 ["é"]')
  })
})
