import * as Effect from "effect/Effect"
import { Adapter, ClientPeer, Laws, ServerPeer, Simulation, type Subject } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const version = "2025-11-25"
type Message = Record<string, unknown> & { params?: { protocolVersion?: string; arguments?: { text: string } } }

/** A legacy client on promises and real timers, as another SDK's would be. It sends each call `sends` times. */
const promiseClient = (sends: number) =>
  Adapter.client(async (access) => {
    let send: (message: Message) => Promise<Message | undefined>
    if (access.link === "stream") {
      const waiting = new Map<unknown, (response: Message) => void>()
      const port = Object.assign(access.open(), {
        onmessage: (response: Message) => waiting.get(response.id)?.(response)
      })
      await port.start()
      send = (message) =>
        new Promise((resolve, reject) => (waiting.set(message.id, resolve), port.send(message).catch(reject)))
    } else {
      const headers = new Headers({ "content-type": "application/json" })
      send = async (message) => {
        const response = await access.fetch(access.url, { method: "POST", headers, body: JSON.stringify(message) })
        if (response.headers.has("mcp-session-id"))
          headers.set("mcp-session-id", response.headers.get("mcp-session-id")!)
        return JSON.parse(/\{.*\}/.exec(await response.text())![0])
      }
    }
    let id = 0
    const request = async (method: string, params: object) => {
      await new Promise((resolve) => setTimeout(resolve, 1))
      const { result, error } = (await send({ jsonrpc: "2.0", id: ++id, method, params }))!
      if (error) throw new Error(JSON.stringify(error))
      return result as { protocolVersion: string }
    }
    if ((await request("initialize", { protocolVersion: version })).protocolVersion !== version)
      throw new Error("No version")
    const call = (text: string) => request("tools/call", { name: "echo", arguments: { text } })
    return { call: (text) => Promise.all(Array.from({ length: sends }, () => call(text))) }
  })

/** A stateless legacy server. With `echoes`, it agrees to any offer. */
const promiseServer = (echoes: boolean) =>
  Adapter.server((onRun) => {
    const answer = async ({ id, method, params }: Message) => {
      await new Promise((resolve) => setTimeout(resolve, 1))
      if (method === "initialize")
        return { jsonrpc: "2.0", id, result: { protocolVersion: echoes ? params?.protocolVersion : version } }
      if (method !== "tools/call") return { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } }
      onRun(params!.arguments!.text)
      return { jsonrpc: "2.0", id, result: { content: [] } }
    }
    return {
      connect: (port) => {
        port.onmessage = (message: Message) => {
          if (message.id)
            answer(message)
              .then((it) => port.send(it))
              .catch(() => {})
        }
        return port.start()
      },
      fetch: async (request) => {
        const message = request.method === "POST" ? ((await request.json()) as Message) : {}
        return message.id ? Response.json(await answer(message)) : new Response(null, { status: 202 })
      }
    }
  })

const options = { versions: [version], runs: 30, seed: 1 }
const lawOf = async (check: Effect.Effect<unknown, Laws.LawBroken>) => (await Effect.runPromise(Effect.flip(check))).law

describe("an adapter", () => {
  it.for(["stream", "http"] as const)("connects Promise code in either role, on %s", async (link) => {
    const parts: Array<{ client?: Subject.ClientSubject; server?: Subject.ServerSubject }> = [
      { client: promiseClient(1) },
      { server: promiseServer(false) }
    ]
    for (const part of parts) {
      const scenario = {
        link,
        client: ClientPeer.legacy(),
        server: ServerPeer.legacy(version, { _tag: "StreamsReplies" })
      }
      expect((await Effect.runPromise(Simulation.run(scenario, part))).calls).toMatchObject([
        { outcome: "answered", version, runs: 1 }
      ])
    }
  })

  it("lets the laws pass a sound client and catch a faulty one", async () => {
    expect(await Effect.runPromise(Laws.checkClient(promiseClient(1), options))).toEqual({ runs: 30 })
    expect(await lawOf(Laws.checkClient(promiseClient(2), options))).toBe("a request runs at most once")
  })

  it("lets the laws pass a sound server and catch a faulty one", async () => {
    expect(await Effect.runPromise(Laws.checkServer(promiseServer(false), options))).toEqual({ runs: 30 })
    expect(await lawOf(Laws.checkServer(promiseServer(true), options))).toBe(
      "the agreed version is one that both speak"
    )
  })
})
