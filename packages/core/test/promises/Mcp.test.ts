import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import {
  ConnectionFailed,
  Mcp,
  MessagePortTransport,
  OutcomeUnknown,
  RpcError,
  TimedOut,
  Unauthorized,
  VersionMismatch
} from "mcp-negotiate"
import { ChildProcessTransport, HttpListener } from "mcp-negotiate/node"
import { spawnSync } from "node:child_process"
import { getEventListeners } from "node:events"
import { describe, expect, it, onTestFinished } from "vitest"

const info = { name: "test", version: "1" }
const quiet = Logger.layer([])
const question = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }
}
const accepted = { action: "accept", content: { name: "Ada" } }
const answers = { "elicitation/create": async () => accepted }
const tool = { name: "t" }
const changed = "notifications/tools/list_changed"

const signalled = <A = void>() => {
  let resolve!: (value: A) => void
  return { promise: new Promise<A>((done) => (resolve = done)), resolve }
}
const aborted = (signal: AbortSignal) => new Promise((done) => signal.addEventListener("abort", done))

const serverOf = (handler: Mcp.Handler, options?: Partial<Mcp.ServerOptions>) => {
  const handlers = { "tools/list": () => ({ tools: [] }), "tools/call": handler }
  const server = Mcp.server({ info, handlers, layer: quiet, ...options })
  onTestFinished(server.close)
  return server
}

const targets = {
  http: async (server: Mcp.Server) => (await server.listen(HttpListener)).url,
  port: async (server: Mcp.Server) => {
    const { port1, port2 } = new MessageChannel()
    void server.serve(MessagePortTransport.make(port1))
    return MessagePortTransport.make(port2)
  }
}

describe.for([
  ["modern", "http"],
  ["modern", "port"],
  ["legacy", "http"],
  ["legacy", "port"]
] as const)("a %s client over %s", ([mode, over]) => {
  const pair = async (handler: Mcp.Handler, options?: Mcp.ClientOptions) => {
    const server = serverOf(handler)
    const client = await Mcp.connect(await targets[over](server), { mode, answers, layer: quiet, ...options })
    onTestFinished(client.close)
    return { server, client }
  }
  const rounds = mode === "modern" ? 2 : 1

  it("gets a result, with progress before it", async () => {
    const { client } = await pair(async (params, { era, progress }) => {
      await progress({ progress: 1, total: 2 })
      return { era, name: params.name }
    })
    const seen: Array<unknown> = []
    const { signal } = new AbortController()
    const result = await client.request("tools/call", tool, { signal, onProgress: (step) => seen.push(step) })
    expect(result).toMatchObject({ era: mode, name: "t" })
    expect(seen).toMatchObject([{ progress: 1, total: 2 }])
    expect(await client.verdict()).toMatchObject({ era: mode, serverInfo: info })
    expect(getEventListeners(signal, "abort")).toEqual([])
  })

  it("takes async functions for its notifications and for any question, and tells them the method", async () => {
    const heard: Array<unknown> = []
    const { client } = await pair(
      async (_, { ask, notify }) => {
        const answered = await ask({ question })
        await notify("a/note")
        return answered
      },
      {
        capabilities: { elicitation: {} },
        answers: { "*": async (_, { method }) => ({ ...accepted, method }) },
        onNotification: async ({ method }) => heard.push(await Promise.resolve(method)),
        layer: Logger.layer([Logger.make(({ message }) => heard.push(message))])
      }
    )
    expect(await client.request("tools/call", tool)).toMatchObject({ question: { method: question.method } })
    expect(heard).toEqual(["a/note"])
  })

  it("is rejected with a handler's RpcError, and told nothing of any other error", async () => {
    const { client } = await pair(({ name }, { require }) => {
      if (name === "needy") require({ sampling: {} })
      throw name === "t" ? new RpcError({ code: 7, message: "No.", data: [1] }) : new Error("secret")
    })
    const failure = (name: string) => client.request("tools/call", { name }).catch((error) => error)
    expect(await failure("t")).toBeInstanceOf(RpcError)
    expect(await failure("t")).toMatchObject({ code: 7, message: "No.", data: [1] })
    expect(await failure("u")).toMatchObject({ code: -32603, message: expect.not.stringContaining("secret") })
    expect((await failure("needy")).message).toContain("sampling")
  })

  it("aborts the handler's signal when it aborts its own, or times out", async () => {
    const controller = new AbortController()
    const stopped = signalled()
    const { client } = await pair(async (_, { signal }) => {
      const stop = aborted(signal)
      controller.abort("enough")
      await stop
      stopped.resolve()
      return {}
    })
    const { signal } = controller
    await expect(client.request("tools/call", tool, { signal })).rejects.toBe("enough")
    await stopped.promise
    await expect(client.request("tools/list", {}, { signal })).rejects.toBe("enough")
    await expect(client.request("tools/call", tool, { timeout: 50 })).rejects.toBeInstanceOf(TimedOut)
  })

  it("answers a handler whose finally runs in each round, whose catch gives no result, and whose once runs once", async () => {
    const steps: Array<string> = []
    const { client } = await pair(async (_, { ask, once }) => {
      try {
        const order = await once("order", async () => steps.push("order"))
        return { order, ...(await ask({ who: question })) }
      } catch {
        await once("refund", () => steps.push("refund")).catch(() => {})
        return { caught: true }
      } finally {
        await new Promise((done) => setImmediate(done))
        steps.push("finally")
      }
    })
    expect(await client.request("tools/call", tool)).toMatchObject({ order: 1, who: accepted })
    expect(steps).toEqual(["order", ...Array(rounds).fill("finally")])
  })

  it("gets questions that were started together in one round, with no rejection left unhandled", async () => {
    let runs = 0
    const { client } = await pair(async (_, { ask }) => {
      runs++
      const [first, second] = [ask({ a: question }), ask({ b: question })]
      return { ...(await first), ...(await second) }
    })
    expect(await client.request("tools/call", tool)).toMatchObject({ a: accepted, b: accepted })
    expect(runs).toBe(rounds)
  })

  it("completes a handler that asks again whenever ask rejects", async () => {
    const { client } = await pair(async (_, { ask }) => {
      for (;;) {
        const answer = await ask({ who: question }).catch(() => undefined)
        if (answer) return answer
      }
    })
    expect(await client.request("tools/call", tool)).toMatchObject({ who: accepted })
  })

  it("sees a handler refused an ask beside an unfinished once", async () => {
    const { client } = await pair((_, { ask, once }) =>
      Promise.all([once("work", async () => 1), ask({ who: question })]).then(
        () => ({}),
        (error) => ({ why: error.message })
      )
    )
    expect((await client.request("tools/call", tool)).why).toContain("Await the once first")
  })

  it("aborts an answer's signal when the request is aborted", async () => {
    const controller = new AbortController()
    const withdrawn = signalled()
    const waiting: Mcp.Answers = {
      "elicitation/create": async (_, { signal }) => {
        const stop = aborted(signal)
        controller.abort("enough")
        await stop
        withdrawn.resolve()
        return accepted
      }
    }
    const { client } = await pair((_, { ask }) => ask({ who: question }), { answers: waiting })
    await expect(client.request("tools/call", tool, { signal: controller.signal })).rejects.toBe("enough")
    await withdrawn.promise
  })

  it("iterates over changes until it leaves the loop, aborts, or closes", async () => {
    const { server, client } = await pair(() => ({}))
    const controller = new AbortController()
    const filter = { toolsListChanged: true }
    const [left, open] = [await client.listen(filter), await client.listen(filter)]
    const stopped = await client.listen(filter, controller)
    await server.publish(changed)
    for await (const { method } of left) if (method === changed) break
    expect(await left.next()).toMatchObject({ done: true })
    for (const changes of [open, stopped]) expect((await changes.next()).value).toMatchObject({ method: changed })
    const [abortedRead, closedRead] = [stopped.next(), open.next()]
    controller.abort("enough")
    await expect(abortedRead).rejects.toBe("enough")
    await client.close()
    expect(await closedRead).toMatchObject({ done: true })
  })

  it("iterates over logs", async () => {
    const { client } = await pair((_, { log }) => log("error", "late").then(() => ({})), { logLevel: "info" })
    await using logs = await client.notifications()
    await client.request("tools/call", tool)
    expect((await logs.next()).value).toMatchObject({ method: "notifications/message", params: { data: "late" } })
  })

  it("is told on closing that a call in flight may have run, and that a later one has not", async () => {
    const [started, stopped] = [signalled(), signalled()]
    const { client } = await pair(async (_, { signal }) => {
      started.resolve()
      await aborted(signal)
      stopped.resolve()
      return {}
    })
    const call = client.request("tools/call", tool).catch((error) => error)
    await started.promise
    await client[Symbol.asyncDispose]()
    expect(await call).toBeInstanceOf(OutcomeUnknown)
    await expect(client.request("tools/list")).rejects.toBeInstanceOf(ConnectionFailed)
    await stopped.promise
  })

  it("gets the result of a call in flight when the server closes", async () => {
    let closed: Promise<void> | undefined
    const { server, client } = await pair(async () => {
      closed = server.close()
      await new Promise((done) => setImmediate(done))
      return { finished: true }
    })
    expect(await client.request("tools/call", tool)).toMatchObject({ finished: true })
    await closed
  })
})

describe("connect", () => {
  it("rejects with the tagged error and its trace", async () => {
    const url = await targets.http(serverOf(() => ({}), { era: "modern" }))
    const error = await Mcp.connect(new URL(url), { mode: "legacy" }).catch((failure) => failure)
    expect(error).toBeInstanceOf(VersionMismatch)
    expect(error.trace).not.toEqual([])
    await expect(Mcp.connect("localhost/mcp")).rejects.toBeInstanceOf(ConnectionFailed)
    await expect(Mcp.connect(url, { mode: "newest" })).rejects.toBeInstanceOf(RangeError)
  })

  it("releases what it holds when it is aborted", async () => {
    const { port1, port2 } = new MessageChannel()
    const controller = new AbortController()
    port1.onmessage = () => controller.abort("enough")
    let released = false
    const layer = Layer.effectDiscard(Effect.addFinalizer(() => Effect.sync(() => (released = true))))
    const connecting = Mcp.connect(MessagePortTransport.make(port2), { signal: controller.signal, layer })
    await expect(connecting).rejects.toBe("enough")
    expect(released).toBe(true)
    port1.close()
  })

  it("reaches a server on stdio, which exits when the client has gone", async () => {
    const program = `
      import { Mcp } from "mcp-negotiate"
      import { StdioTransport } from "mcp-negotiate/node"
      const server = Mcp.server({ info: { name: "child", version: "1" }, handlers: { pid: () => ({ pid: process.pid }) } })
      await server.serve(StdioTransport.make())`
    const client = await Mcp.connect(
      ChildProcessTransport.make(process.execPath, ["--input-type=module", "-e", program])
    )
    const { pid } = await client.request("pid")
    await client.close()
    expect(() => process.kill(pid as number, 0)).toThrow("ESRCH")
  })
})

describe("a server", () => {
  const post = (server: Mcp.Server, headers = {}) =>
    server.fetch(
      new Request("http://localhost/mcp", {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify({
          jsonrpc: "2.0",
          id: 1,
          method: "initialize",
          params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: info }
        })
      })
    )

  it("authenticates on fetch and on a listener alike, and lets nobody in by mistake", async () => {
    const authenticate = async ({ authorization }: Record<string, string | undefined>) => {
      if (authorization === "odd") return false as never
      if (authorization === "broken") throw new Error("secret")
      return authorization === "Bearer a" ? "ada" : { status: 401, message: "Sign in.", challenge: "Bearer" }
    }
    const server = serverOf((_, { caller }) => ({ caller }), { http: { authenticate } })
    const statuses = ["Bearer a", "Bearer b", "odd", "broken"].map(
      async (authorization) => (await post(server, { authorization })).status
    )
    expect(await Promise.all(statuses)).toEqual([200, 401, 500, 500])
    const url = await targets.http(server)
    await expect(Mcp.connect(url)).rejects.toBeInstanceOf(Unauthorized)
    await using client = await Mcp.connect(url, { headers: { authorization: "Bearer a" } })
    expect(await client.request("tools/call", tool)).toMatchObject({ caller: "ada" })
  })

  it.for([true, false])("answers 503 once closed (used before: %s)", async (used) => {
    const server = serverOf(() => ({}))
    if (used) await post(server)
    await server.close()
    expect((await post(server)).status).toBe(503)
    await expect(server.listen(HttpListener)).rejects.toThrow("closed")
  })

  it("logs a handler's failure to stderr, since stdout carries the protocol", () => {
    const program = `
      import { Mcp } from "mcp-negotiate"
      import { StdioTransport } from "mcp-negotiate/node"
      const handlers = { fail: () => Promise.reject(new Error("the cause")) }
      await Mcp.server({ info: { name: "child", version: "1" }, handlers }).serve(StdioTransport.make())`
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": {}
    }
    const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "fail", params: { _meta } })}\n`
    const ran = spawnSync(process.execPath, ["--input-type=module", "-e", program], { input, encoding: "utf8" })
    expect(JSON.parse(ran.stdout)).toMatchObject({ id: 1, error: { code: -32603 } })
    expect(ran.stderr).toContain("the cause")
    expect(ran.status).toBe(0)
  })

  it("rejects listen on a port that is taken, and keeps serving", async () => {
    const server = serverOf(() => ({}))
    const { port } = await server.listen(HttpListener)
    await expect(server.listen(HttpListener, { port })).rejects.toThrow("already in use")
    expect((await post(server)).status).toBe(200)
  })

  it("closes after its grace though a handler never ends", async () => {
    const started = signalled<AbortSignal>()
    const server = serverOf((_, { signal }) => new Promise(() => started.resolve(signal)), { grace: 1 })
    await using client = await Mcp.connect(await targets.port(server))
    const call = client.request("tools/call", tool).catch((error) => error)
    const signal = await started.promise
    await server.close()
    expect(signal.aborted).toBe(true)
    expect(await call).toBeInstanceOf(OutcomeUnknown)
  })
})
