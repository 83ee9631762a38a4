import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import express from "express"
import Fastify from "fastify"
import { Mcp, Sdk } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"
import { AsyncLocalStorage } from "node:async_hooks"
import { EventEmitter, once } from "node:events"
import * as Http from "node:http"
import { Readable } from "node:stream"
import { json, text } from "node:stream/consumers"
import { inspect } from "node:util"
import { gzipSync } from "node:zlib"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { _meta, batching, initialize, legacy, mirrored, request } from "../../../core/test/server/Raw.ts"
import { listen } from "../transports/Web.ts"

const info = { name: "mounted", version: "1.0.0" }
const type = { "content-type": "application/json" }

const serverOf = (options: Partial<Mcp.ServerOptions> = {}) => {
  const server = Mcp.server({ info, handlers: { echo: ({ said }) => ({ said }) }, ...options })
  onTestFinished(() => server.close())
  return server
}
const serve = async (app: Http.RequestListener) => `http://127.0.0.1:${await listen(Http.createServer(app))}`
const modern = (method: string, params = {}) => JSON.stringify(request(1, method, { _meta, ...params }))
const post = (url: string, method = "echo", init: RequestInit = {}) =>
  fetch(url, {
    method: "POST",
    body: modern(method, { said: "é" }),
    ...init,
    headers: { ...type, ...mirrored(method), ...(init.headers as object) }
  })
const stderr = () => {
  const spy = vi.spyOn(console, "error").mockImplementation(() => {})
  onTestFinished(() => spy.mockRestore())
  return () => spy.mock.calls.map((line) => line.join(" "))
}
const eventsOf = (response: Response) => {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader()
  const data: Array<string> = []
  let rest = ""
  return async () => {
    while (data.length === 0) {
      const { value, done } = await reader.read()
      if (done) return undefined
      const lines = (rest + value).split("\n")
      rest = lines.pop()!
      data.push(...lines.filter((line) => line.startsWith("data: ")).map((line) => line.slice(6)))
    }
    return data.shift()
  }
}

describe("the body", () => {
  const skipping: express.RequestHandler = (request, _, next) => ((request.body = {}), next())

  it.for<[string, express.RequestHandler]>([
    ["unread", (_, __, next) => next()],
    ["parsed", express.json()],
    ["text", express.text({ type: "*/*" })],
    ["bytes", express.raw({ type: "*/*" })],
    ["skipped by a parser", express.urlencoded()],
    ["skipped by a parser that leaves an empty object", skipping]
  ])("may be %s in Express", async ([, parser]) => {
    const mcp = HttpListener.mount(serverOf())
    const app = express()
      .use(parser)
      .all("/direct", mcp)
      .all("/passed", (request, response) => mcp(request, response, request.body))
    const origin = await serve(app)
    for (const path of ["/direct", "/passed"]) expect((await (await post(origin + path)).json()).result.said).toBe("é")
  })

  it("may have been inflated, so that its declared length is wrong", async () => {
    const said = "é".repeat(40_000)
    const origin = await serve(express().use(express.json(), HttpListener.mount(serverOf())))
    const init = { body: gzipSync(modern("echo", { said })), headers: { "content-encoding": "gzip" } }
    expect((await (await post(origin, "echo", init)).json()).result.said).toBe(said)
  })

  it("is the third argument in Fastify, whose handler may be async", async () => {
    const mcp = HttpListener.mount(serverOf())
    const app = Fastify({ forceCloseConnections: true })
    app.all("/mcp", async (request, reply) => mcp(request.raw, reply.raw, request.body))
    onTestFinished(() => app.close())
    await using client = await Mcp.connect(`${await app.listen({ host: "127.0.0.1", port: 0 })}/mcp`, {
      mode: "legacy"
    })
    expect(await client.request("echo", { said: "é" })).toEqual({ said: "é" })
  })

  it("may be left unread by a Fastify plugin, past Fastify's own limit", async () => {
    const mcp = HttpListener.mount(serverOf())
    const app = Fastify({ forceCloseConnections: true, bodyLimit: 10 }).register(async (plugin) => {
      plugin.addContentTypeParser("application/json", (_request, _body, done) => done(null))
      plugin.all("/", (request, reply) => mcp(request.raw, reply.hijack().raw, request.body))
    })
    onTestFinished(() => app.close())
    const origin = await app.listen({ host: "127.0.0.1", port: 0 })
    expect((await (await post(origin)).json()).result.said).toBe("é")
    const headers = { ...type, "mcp-session-id": "unknown" }
    expect((await fetch(origin, { method: "DELETE", headers })).status).toBe(404)
  })

  it("meets the limits though it was parsed", async () => {
    const mcp = HttpListener.mount(serverOf({ limits: { messageBytes: 100_000 } }))
    const origin = await serve(async (request, response) => mcp(request, response, await json(request)))
    const nested = (levels: number) =>
      modern("echo", { said: 0 }).replace('"said":0', `"said":${"[".repeat(levels)}${"]".repeat(levels)}`)
    for (const [body, status, limit] of [
      [modern("echo", { said: "x".repeat(100_000) }), 413, "messageBytes"],
      [nested(300), 400, "nesting"],
      [nested(40_000), 400, "nesting"]
    ] as const) {
      const response = await post(origin, "echo", { body })
      expect([response.status, (await response.json()).error.message]).toEqual([status, expect.stringContaining(limit)])
    }
  })

  it("that was read and not handed on is refused, and the log says once what to do", async () => {
    const lines = stderr()
    const mcp = HttpListener.mount(serverOf())
    const origin = await serve(async (request, response) => (await text(request), mcp(request, response)))
    expect([(await post(origin)).status, (await post(origin)).status]).toEqual([400, 400])
    expect(lines()).toEqual([expect.stringContaining("third argument")])
  })
})

describe("a mounted server", () => {
  it("answers a request that Fastify injects", async () => {
    const mcp = HttpListener.mount(serverOf())
    const app = Fastify().all("/mcp", (request, reply) => mcp(request.raw, reply.hijack().raw, request.body))
    const headers = { ...type, ...mirrored("echo") }
    const response = await app.inject({ method: "POST", url: "/mcp", headers, body: modern("echo", { said: "é" }) })
    expect(response.json().result.said).toBe("é")
  })

  it.for([false, true])("is quiet if the application has answered first; with progress: %s", async (reports) => {
    const lines = stderr()
    let giveUp = () => {}
    const late: Mcp.Handler = async (_, { notify }) => {
      giveUp()
      if (reports) await notify("notifications/progress", { progressToken: 1, progress: 1 })
      return {}
    }
    const server = serverOf({ handlers: { late } })
    const mcp = HttpListener.mount(server)
    const origin = await serve((request, response) => {
      giveUp = () => void response.writeHead(504).end("Too slow.")
      void mcp(request, response)
    })
    const response = await post(origin, "late", { headers: { accept: "application/json, text/event-stream" } })
    expect([response.status, await response.text()]).toEqual([504, "Too slow."])
    await server.close()
    expect(lines()).toEqual([])
  })

  it("keeps the headers out of a context that a handler logs", async () => {
    const shown: Mcp.Handler = (_, context) => ({
      token: context.headers?.authorization,
      logged: JSON.stringify(context) + inspect(context)
    })
    const origin = await serve(HttpListener.mount(serverOf({ handlers: { shown } })))
    const { result } = await (await post(origin, "shown", { headers: { authorization: "Bearer hunter2" } })).json()
    expect(result).toMatchObject({ token: "Bearer hunter2", logged: expect.not.stringContaining("hunter2") })
  })

  it("tells an HTTP+SSE client the path with the router's prefix", async () => {
    const mcp = HttpListener.mount(serverOf({ http: { sse: true } }))
    const origin = await serve(express().use(express.json()).use("/tenants/:name", mcp))
    const next = eventsOf(await fetch(`${origin}/tenants/north/tools`))
    const path = await next()
    expect(path).toMatch(/^\/tenants\/north\/tools\?sessionId=/)
    await fetch(origin + path, { method: "POST", headers: type, body: JSON.stringify(initialize()) })
    expect(JSON.parse((await next())!).result.serverInfo).toEqual(info)
  })

  it("refuses a public host until it is allowed, and names the option", async () => {
    const ask = async (http: Mcp.HttpOptions) => {
      const origin = await serve(HttpListener.mount(serverOf({ http })))
      const headers = { ...type, ...mirrored("echo"), host: "mcp.test" }
      const [response] = await once(Http.request(origin, { method: "POST", headers }).end(modern("echo")), "response")
      return `${response.statusCode} ${await text(response)}`
    }
    expect(await ask({})).toMatch(/^403 .*mcp\.test.*add it to the server's allowedHosts/)
    expect(await ask({ allowedHosts: ["mcp.test"] })).toMatch(/^200/)
  })

  const waiting = (options: Partial<Mcp.ServerOptions> = {}) => {
    const events = new EventEmitter()
    const wait: Mcp.Handler = async (_, context) => {
      context.signal.addEventListener("abort", () => events.emit("aborted"))
      const released = once(events, "release", { signal: context.signal })
      await context.progress({ progress: 1 })
      return released.then(() => ({ said: "done" }))
    }
    const server = serverOf({ handlers: { wait }, ...options })
    const call = async (origin: string, signal?: AbortSignal) => {
      const body = modern("wait", { _meta: { ..._meta, progressToken: 1 } })
      const next = eventsOf(await post(origin, "wait", { body, signal }))
      expect(await next()).toContain("notifications/progress")
      return next
    }
    return { server, events, call }
  }

  it("streams progress, and cancels a call whose client has left", async () => {
    const { server, events, call } = waiting()
    const mcp = HttpListener.mount(server)
    const origin = await serve((request, response) => void mcp(request, response).then(() => events.emit("over")))
    const leaving = new AbortController()
    await call(origin, leaving.signal)
    const ended = Promise.all([once(events, "aborted"), once(events, "over")])
    leaving.abort()
    await ended
  })

  it("runs nothing for a client that left before the request got to it", async () => {
    const [events, echo] = [new EventEmitter(), vi.fn(() => ({}))]
    const mcp = HttpListener.mount(serverOf({ handlers: { echo } }))
    const leaving = new AbortController()
    const origin = await serve(async (request, response) => {
      const body = await json(request)
      leaving.abort()
      await once(response, "close")
      await mcp(request, response, body)
      events.emit("over")
    })
    await Promise.all([once(events, "over"), post(origin, "echo", { signal: leaving.signal }).catch(() => {})])
    expect(echo).not.toHaveBeenCalled()
  })

  it("on closing finishes its calls and ends its streams, and then answers 503 beside the other routes", async () => {
    const { server, events, call } = waiting({ http: { sse: true }, grace: "1 hour" })
    const app = express()
      .all("/mcp", HttpListener.mount(server))
      .get("/", (_, response) => void response.end("home"))
    const origin = await serve(app)
    const [next, stream] = [await call(`${origin}/mcp`), await fetch(`${origin}/mcp`)]
    const closed = server.close()
    expect((await post(`${origin}/mcp`, "wait")).status).toBe(503)
    events.emit("release")
    expect(await next()).toContain("done")
    await Promise.all([closed, stream.text()])
    expect((await post(`${origin}/mcp`, "wait")).status).toBe(503)
    expect(await (await fetch(origin)).text()).toBe("home")
  })

  it("cuts off what outlasts the grace", async () => {
    const { server, call } = waiting({ http: { sse: true }, grace: 1 })
    const origin = await serve(HttpListener.mount(server))
    const [next, stream] = [await call(origin), await fetch(origin)]
    await server.close()
    await expect(next()).rejects.toThrow()
    await expect(stream.text()).rejects.toThrow()
  })

  it("that was closed first answers 503, and one that cannot start answers 500 and logs why once", async () => {
    const lines = stderr()
    const closed = serverOf()
    await closed.close()
    expect((await post(await serve(HttpListener.mount(closed)))).status).toBe(503)
    const layer = Layer.effectDiscard(Effect.fail(new Error("no database")))
    const origin = await serve(HttpListener.mount(serverOf({ layer })))
    for (const response of [await post(origin), await post(origin)])
      expect([response.status, await response.text()]).toEqual([500, expect.not.stringContaining("database")])
    expect(lines()).toEqual([expect.stringContaining("no database")])
  })

  it("keeps a request that comes while it starts", async () => {
    const events = new EventEmitter()
    const arrived = once(events, "arrived")
    const mcp = HttpListener.mount(serverOf({ layer: Layer.effectDiscard(Effect.promise(() => arrived)) }))
    const origin = await serve((request, response) => {
      void mcp(
        request.on("data", () => {}),
        response
      )
      setImmediate(() => events.emit("arrived"))
    })
    expect((await (await post(origin)).json()).result.said).toBe("é")
  })
})

describe("the caller's async context", () => {
  const tenant = new AsyncLocalStorage<string>()
  const names = Array.from({ length: 12 }, (_, at) => `tenant-${at}`)
  const turn = () => new Promise((resolve) => setImmediate(resolve))

  /** Holds each caller until all have come, so that their requests overlap. */
  const meeting = () => {
    const events = new EventEmitter()
    const all = once(events, "all")
    let count = 0
    return () => (++count === names.length && events.emit("all"), all)
  }

  const authorize = async () => {
    const before = tenant.getStore()
    await turn()
    return { name: "ada", claims: { seen: [before, tenant.getStore()] } }
  }
  const http = { authorize, sse: true, path: "any" }

  const ours = () => {
    const meet = meeting()
    const who: Mcp.Handler = async (_, context) => {
      const seen = [...(context.claims!.seen as Array<string>), tenant.getStore()]
      await meet()
      await context.progress({ progress: 1 })
      seen.push(tenant.getStore(), await context.once("key", () => tenant.getStore()))
      return { seen: [...new Set(seen)] }
    }
    return serverOf({ http, handlers: { who } })
  }

  const sdk = () => {
    const meet = meeting()
    const connect = async (channel: Sdk.Channel) => {
      channel.onmessage = async (message) => {
        const { id, method, params } = message as ReturnType<typeof initialize>
        const hello = { protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo: info }
        const seen = [tenant.getStore()]
        if (method === "who") await meet()
        if (id !== undefined) await channel.send({ jsonrpc: "2.0", id, result: method === "who" ? { seen } : hello })
      }
    }
    const server = Sdk.server(() => ({ connect }), { http })
    onTestFinished(() => server.close())
    return server
  }

  type Send = (name: string, init: RequestInit, path?: string) => Promise<Response>
  const hosts: Record<string, (server: Mcp.Server) => Promise<Send>> = {
    mount: async (server) => {
      const mcp = HttpListener.mount(server)
      const origin = await serve((request, response) =>
        tenant.run(String(request.headers.tenant), mcp, request, response)
      )
      return (name, init, path = "/a") =>
        fetch(origin + path, { ...init, headers: { ...(init.headers as object), tenant: name } })
    },
    fetch:
      async (server) =>
      (name, init, path = "/a") =>
        tenant.run(name, server.fetch, new Request(`http://localhost${path}`, init))
  }

  const inPieces = (message: unknown, headers = {}) => {
    const pieces = async function* () {
      for (const piece of JSON.stringify(message).match(/.{1,20}/g)!) yield (await turn(), Buffer.from(piece))
    }
    const body = Readable.toWeb(Readable.from(pieces()))
    return { method: "POST", headers: { ...type, ...headers }, body, duplex: "half" } as RequestInit
  }
  const who = (name: string, meta = {}) => request(name, "who", { _meta: { ...meta, progressToken: name } })
  const seenIn = async (response: Response) => JSON.parse(/"seen":(\[.*?\])/.exec(await response.text())![1]!)
  const sessionOf = async (send: Send, version: string) => ({
    "mcp-session-id": (await send("opener", inPieces(initialize(version)))).headers.get("mcp-session-id")
  })

  const ways: Record<string, (send: Send) => Promise<unknown>> = {
    "modern requests": (send) =>
      Promise.all(names.map(async (name) => seenIn(await send(name, inPieces(who(name, _meta), mirrored("who")))))),
    "one legacy session": async (send) => {
      const session = await sessionOf(send, legacy)
      return Promise.all(names.map(async (name) => seenIn(await send(name, inPieces(who(name), session)))))
    },
    batches: async (send) => {
      const session = await sessionOf(send, batching)
      return Promise.all(names.map(async (name) => seenIn(await send(name, inPieces([who(name)], session)))))
    },
    "one HTTP+SSE stream": async (send) => {
      const next = eventsOf(await send("opener", {}))
      const path = await next()
      await send("opener", inPieces(initialize()), path)
      await next()
      await Promise.all(names.map((name) => send(name, inPieces(who(name)), path)))
      const seen = new Map<string, unknown>()
      while (seen.size < names.length) {
        const { id, result } = JSON.parse((await next())!)
        if (id !== undefined) seen.set(id, result.seen)
      }
      return names.map((name) => seen.get(name))
    }
  }

  describe.each([
    ["Mcp.server", ours],
    ["Sdk.server", sdk]
  ])("in %s", (_, make) => {
    describe.each(Object.entries(hosts))("through %s", (_, host) => {
      it.for(Object.entries(ways))("is each request's own, for %s", async ([, way]) => {
        expect(await way(await host(make()))).toEqual(names.map((name) => [name]))
      })
    })
  })
})
