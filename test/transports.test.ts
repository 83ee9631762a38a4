/** The real client and server together, over real processes and loopback sockets. */
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Mcp from "mcp-negotiate"
import * as Node from "mcp-negotiate/node"
import { spawn } from "node:child_process"
import { once } from "node:events"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { fileURLToPath } from "node:url"
import { MessageChannel } from "node:worker_threads"
import { describe, expect, it, onTestFinished } from "vitest"

const program = fileURLToPath(new URL("transports/server.mjs", import.meta.url))
const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))
const connect = (transport: Mcp.Transport, mode?: string) =>
  Effect.provideService(Mcp.Client.make({ mode }), Mcp.Transport, transport)

const makeServer = Mcp.Server.make({
  info: { name: "subject", version: "1" },
  handlers: {
    echo: ({ text }, context) => Effect.as(context.progress({ progress: 1 }), { text, caller: context.caller })
  }
})
type Server = Effect.Success<typeof makeServer>

const serve = async (listener: Http.RequestListener) => {
  const server = Http.createServer(listener).listen(0, "127.0.0.1")
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, "listening")
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`
}

describe.each<[string, (server: Server) => Effect.Effect<Mcp.Transport, unknown, Scope.Scope>]>([
  ["fetch", (it) => Effect.map(Node.HttpListener.listen(it), ({ url }) => Mcp.HttpTransport.make(url))],
  ["node:http", (it) => Effect.map(Node.HttpListener.listen(it), ({ url }) => Node.NodeHttpTransport.make(url))],
  ["TCP", (it) => Effect.map(Node.SocketListener.listen(it), Node.SocketTransport.make)],
  [
    "WebSocket",
    (it) => Effect.map(Node.WebSocketListener.listen(it), ({ url }) => Node.NodeWebSocketTransport.make(url))
  ],
  [
    "MessagePort",
    (it) => {
      const { port1, port2 } = new MessageChannel()
      const serving = Effect.provide(it.serve, Mcp.MessagePortTransport.layer(port2))
      return Effect.as(Effect.forkScoped(serving), Mcp.MessagePortTransport.make(port1))
    }
  ]
])("over %s", (_, listen) => {
  it.for([
    ["auto", "modern"],
    ["legacy", "legacy"]
  ] as const)("a client in %s mode gets progress and a result in the %s era", ([mode, era]) =>
    run(
      Effect.gen(function* () {
        const client = yield* connect(yield* listen(yield* makeServer), mode)
        const progress: Array<unknown> = []
        const onProgress = (it: Mcp.JsonObject) => Effect.sync(() => void progress.push(it.progress))
        expect(yield* client.request("echo", { text: "é😀" }, { onProgress })).toMatchObject({ text: "é😀" })
        expect([(yield* client.verdict).era, progress]).toEqual([era, [1]])
      })
    )
  )
})

describe("a server process", () => {
  it.for(["modern", "legacy"])("that crashes fails its call once, and is restarted by the next (%s)", (era) =>
    run(
      Effect.gen(function* () {
        const client = yield* connect(Node.ChildProcessTransport.make(process.execPath, [program, "stdio", era]))
        const before = yield* client.request("status")
        const error = yield* Effect.flip(client.request("crash"))
        expect(error).toMatchObject({ _tag: "OutcomeUnknown", message: expect.stringMatching(/code 3[^]*out of luck/) })
        expect((yield* client.request("status")).pid).not.toBe(before.pid)
      })
    )
  )

  it("is gone when its client's scope has closed", async () => {
    const transport = Node.ChildProcessTransport.make(process.execPath, [program], { grace: "1 hour" })
    const { pid } = await run(Effect.flatMap(connect(transport), (client) => client.request("status")))
    expect(() => process.kill(pid as number, 0)).toThrow(/ESRCH/)
  })

  it.skipIf(process.platform === "win32").for(["auto", "legacy"])(
    "finishes a call on SIGTERM, then exits (%s)",
    async (mode) => {
      const child = spawn(process.execPath, [program, "http"])
      onTestFinished(() => void child.kill("SIGKILL"))
      const exited = once(child, "exit")
      const transport = Node.NodeHttpTransport.make(String(await once(child.stdout, "data")).trim())
      const onProgress = () => Effect.sync(() => void child.kill("SIGTERM"))
      const call = Effect.flatMap(connect(transport, mode), (it) => it.request("untilTerminated", {}, { onProgress }))
      expect(await run(call)).toMatchObject({ text: "finished" })
      expect((await exited)[1]).toBeNull()
    }
  )
})

describe.each([
  ["fetch", Mcp.HttpTransport.make],
  ["node:http", Node.NodeHttpTransport.make]
])("a client on %s", (_, make) => {
  it("falls back to our own HTTP+SSE hosting when plain POSTs are refused", () =>
    run(
      Effect.gen(function* () {
        const handler = yield* Node.HttpListener.handler((yield* makeServer).http({ sse: true }))
        const url = yield* Effect.promise(() =>
          serve((request, response) =>
            request.method === "POST" && request.url === "/mcp"
              ? response.writeHead(405).end()
              : handler(request, response)
          )
        )
        const client = yield* connect(make(url))
        expect(yield* client.request("echo", { text: "é😀" })).toMatchObject({ text: "é😀" })
        expect(yield* client.verdict).toMatchObject({ era: "legacy", transport: "sse" })
      })
    ))

  it.for(["ends", "breaks"])("resumes a legacy reply that %s early, and sends the call once", async (how) => {
    const seen: Array<string> = []
    let id: unknown
    const url = await serve(async (request, response) => {
      const events = () => response.writeHead(200, { "content-type": "text/event-stream" })
      const from = request.headers["last-event-id"]
      if (from !== undefined) {
        seen.push(`resume ${String(from)} in ${String(request.headers["mcp-session-id"])}`)
        return events().end(`id: b\ndata: ${JSON.stringify({ jsonrpc: "2.0", id, result: { text: "late" } })}\n\n`)
      }
      if (request.method !== "POST") return response.writeHead(405).end()
      const message = (await json(request)) as { id?: number; method: string }
      if (message.id === undefined) return response.writeHead(202).end()
      id = message.id
      if (message.method === "initialize") {
        const result = { protocolVersion: "2025-11-25", capabilities: {}, serverInfo: { name: "s", version: "1" } }
        const headers = { "content-type": "application/json", "mcp-session-id": "s1" }
        return response.writeHead(200, headers).end(JSON.stringify({ jsonrpc: "2.0", id, result }))
      }
      seen.push(message.method)
      const progress = { jsonrpc: "2.0", method: "notifications/message", params: { level: "info", data: "" } }
      events().write(`id: a\nretry: 1\ndata: ${JSON.stringify(progress)}\n\n`)
      cut = () => (how === "ends" ? response.end() : request.socket.destroy())
    })
    let cut = (): unknown => undefined
    const onNotification = () => Effect.sync(() => void cut())
    const call = Effect.flatMap(connect(make(url), "legacy"), (it) => it.request("slow", {}, { onNotification }))
    expect(await run(call)).toMatchObject({ text: "late" })
    expect(seen).toEqual(["slow", "resume a in s1"])
  })
})

describe("credentials", () => {
  const challenge = 'Bearer resource_metadata="https://server.test/.well-known/oauth-protected-resource"'
  const authenticate: Mcp.HttpOptions["authenticate"] = ({ authorization }) =>
    authorization === "Bearer right"
      ? Effect.succeed("me")
      : Effect.fail({ status: 401, message: "Sign in.", challenge })
  const call = (layer: (url: string) => Layer.Layer<Mcp.Transport>) =>
    Effect.gen(function* () {
      const { url } = yield* Node.HttpListener.listen(yield* makeServer, { authenticate })
      const client = yield* Effect.provide(Mcp.Client.make({}), layer(url))
      return yield* client.request("echo")
    })
  const withToken = (token: string) => (url: string) => {
    const signing = Effect.map(Effect.service(HttpClient.HttpClient), (client) =>
      HttpClient.filterStatusOk(HttpClient.mapRequest(client, HttpClientRequest.bearerToken(token)))
    )
    const own = Layer.provide(Layer.effect(HttpClient.HttpClient, signing), FetchHttpClient.layer)
    return Layer.provide(Mcp.HttpTransport.layer(url), own)
  }

  it("come from static headers, or from the user's own HttpClient", async () => {
    const headers = { Authorization: "Bearer right" }
    expect(await run(call((url) => Node.NodeHttpTransport.layer(url, { headers })))).toMatchObject({ caller: "me" })
    expect(await run(call(withToken("right")))).toMatchObject({ caller: "me" })
  })

  it.for([
    ["missing", Mcp.HttpTransport.layer],
    ["wrong", withToken("secret")]
  ] as const)("that are %s give the typed challenge", async ([, layer]) => {
    const error = await run(Effect.flip(call(layer)))
    expect(error).toMatchObject({ _tag: "Unauthorized", status: 401, challenge })
    expect(JSON.stringify(error)).not.toContain("secret")
  })
})
