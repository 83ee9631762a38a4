import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Mcp from "mcp-negotiate"
import * as Node from "mcp-negotiate/node"
import { type Host, TransportContract } from "mcp-negotiate/testkit"
import { randomUUID } from "node:crypto"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { MessageChannel } from "node:worker_threads"
import { expect, it } from "vitest"

type Connect = (host: Host) => Effect.Effect<Mcp.Transport, unknown, Scope.Scope>

const served = (host: Host) => ({ ...host, limits: Mcp.defaultLimits, drain: Effect.void })
const socketPath = () => join(process.platform === "win32" ? "\\\\.\\pipe" : tmpdir(), `mcp-${randomUUID()}`)
const farEnd = fileURLToPath(new URL("../../../../test/transports/far-end.mjs", import.meta.url))

const nodeHttp: Connect = (host) =>
  Effect.map(Node.HttpListener.listen(served(host)), ({ url }) => Node.NodeHttpTransport.make(url))
const tcp: Connect = (host) => Effect.map(Node.SocketListener.listen(served(host)), Node.SocketTransport.make)
const wrapped =
  (connect: Connect): Connect =>
  (host) =>
    Effect.map(connect(host), (inner) =>
      Mcp.Wrap.headers(
        Mcp.Wrap.observe(inner, (seen) =>
          seen._tag === "Sent" && seen.text.length > 999 ? Effect.yieldNow : Effect.void
        ),
        { "x-tenant": "a" }
      )
    )

const pairs: Record<string, Connect> = {
  "a child process on stdio": () => Effect.succeed(Node.ChildProcessTransport.make(process.execPath, [farEnd])),
  "node:http at both ends": nodeHttp,
  "fetch to node:http": (host) =>
    Effect.map(Node.HttpListener.listen(served(host)), ({ url }) => Mcp.HttpTransport.make(url)),
  "fetch to the fetch handler": (host) =>
    Effect.gen(function* () {
      const handler = yield* Mcp.FetchHandler.make(host.http())
      // The URL is real but serves nothing, so a request that missed the handler would break the contract.
      const { url: elsewhere } = yield* Node.WebSocketListener.listen(served(host))
      const fetch = Effect.provideService(FetchHttpClient.Fetch, (url, init) => handler(new Request(url, init)))
      return yield* Mcp.Transport.pipe(Effect.provide(Mcp.HttpTransport.layer(elsewhere.replace("ws", "http"))), fetch)
    }),
  TCP: tcp,
  "a Unix socket": (host) =>
    Effect.map(Node.SocketListener.listen(served(host), { path: socketPath() }), Node.SocketTransport.make),
  WebSocket: (host) =>
    Effect.map(Node.WebSocketListener.listen(served(host)), ({ url }) => Node.NodeWebSocketTransport.make(url)),
  MessagePort: (host) =>
    Effect.gen(function* () {
      const { port1, port2 } = new MessageChannel()
      const far = Mcp.MessagePortTransport.make(port2).open(Mcp.defaultLimits)
      yield* Effect.forkScoped(Effect.scoped(Effect.flatMap(far, host.accept)))
      return Mcp.MessagePortTransport.make(port1)
    }),
  "wrappers on a stream": wrapped(tcp),
  "wrappers on exchanges": wrapped(nodeHttp)
}

it.for(Object.entries(pairs))("%s keeps the transport contract", async ([, connect]) => {
  expect(await Effect.runPromise(TransportContract.check(connect))).not.toEqual([])
})

const unreachable = () => new Mcp.TransportError({ kind: "unreachable", message: "could not connect" })
const brokenBy = async (name: string, bend: (transport: Mcp.Transport) => Mcp.Transport) =>
  Effect.runPromise(Effect.flip(TransportContract.check((host) => Effect.map(pairs[name]!(host), bend))))

type Exchange = ReturnType<Mcp.ExchangeTransport["exchange"]>
const bent =
  (bend: (exchange: Exchange) => Exchange) =>
  (transport: Mcp.Transport): Mcp.Transport =>
    transport.kind === "stream"
      ? transport
      : { ...transport, exchange: (request) => bend(Effect.suspend(() => transport.exchange(request))) }

it.for(["node:http at both ends", "fetch to node:http"])(
  "the contract makes an exchange fail on a real socket, with %s",
  async (name) => {
    const disowned = (exchange: Exchange): Exchange =>
      Effect.map(Effect.mapError(exchange, unreachable), ({ body, ...head }) => ({
        ...head,
        body: typeof body === "string" ? body : Stream.mapError(body, unreachable)
      }))
    expect(await brokenBy(name, bent(Effect.retry({ times: 1 })))).toMatchObject({
      clauses: [expect.stringMatching(/before its reply/)]
    })
    expect(await brokenBy(name, bent(disowned))).toMatchObject({
      clauses: [expect.stringMatching(/before its reply/), expect.stringMatching(/breaks off/)]
    })
  }
)

it("the contract refuses a transport that calls the exit of its process unreachable", async () => {
  const disowned = (transport: Mcp.Transport): Mcp.Transport =>
    transport.kind === "exchange"
      ? transport
      : {
          ...transport,
          open: (limits) =>
            Effect.map(transport.open(limits), ({ send, incoming }) => ({
              send,
              incoming: Stream.mapError(incoming, unreachable)
            }))
        }
  expect(await brokenBy("a child process on stdio", disowned)).toMatchObject({
    clauses: [expect.stringMatching(/leaves without answering/)]
  })
})
