/** A real client and a real server, joined in memory by a stream or by HTTP exchanges, on virtual time. */
import type * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import {
  Client,
  type HttpEndpoint,
  type HttpReply,
  type HttpRequest,
  type JsonObject,
  Server,
  Transport
} from "mcp-negotiate"

export const info = { name: "test", version: "1.0.0" }

export const links = ["legacy", "modern"].flatMap((era) => ["stream", "http"].map((link) => ({ era, link })))

export const run = <A, E>(program: () => Generator<Effect.Effect<unknown, E, Scope.Scope>, A, never>) =>
  Effect.gen(program).pipe(Effect.scoped, Effect.provide(TestClock.layer()), Effect.runPromise)

const pipe = Queue.unbounded<string, Cause.Done>()

const exchange = Effect.fnUntraced(function* (
  endpoint: HttpEndpoint,
  request: HttpRequest,
  cuts: Array<() => void> = []
) {
  const head = yield* Deferred.make<HttpReply>()
  const chunks = yield* pipe
  const settle = (reply: HttpReply) => void Deferred.doneUnsafe(head, Effect.succeed(reply))
  const handling = yield* endpoint
    .handle(
      {
        method: request.method,
        url: "/mcp",
        headers: { host: "localhost", ...request.headers },
        body: request.body ?? ""
      },
      {
        reply: (status, headers, body) => settle({ status, headers, body }),
        stream: (status, headers) => {
          settle({ status, headers, body: Stream.fromQueue(chunks) })
          return (chunk) => Effect.asVoid(Queue.offer(chunks, chunk))
        }
      }
    )
    .pipe(Effect.ensuring(Queue.end(chunks)), Effect.forkScoped)
  cuts.push(() => handling.interruptUnsafe())
  return yield* Deferred.await(head)
})

/** Posts any JSON, and returns the whole reply. */
export const post = Effect.fnUntraced(function* (endpoint: HttpEndpoint, message: unknown, headers = {}) {
  const reply = yield* exchange(endpoint, {
    method: "POST",
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream", ...headers },
    body: JSON.stringify(message)
  })
  const text = typeof reply.body === "string" ? reply.body : yield* Stream.mkString(reply.body)
  const data = [...text.matchAll(/^data: ?(.+)$/gm)].at(-1)?.[1] ?? text
  return { status: reply.status, headers: reply.headers, text, json: data === "" ? undefined : JSON.parse(data) }
})

/** Posts one modern request. */
export const postModern = (endpoint: HttpEndpoint, method: string, params: JsonObject, headers = {}) => {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": { elicitation: {} }
  }
  return post(
    endpoint,
    { jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } },
    { "mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": params.name, ...headers }
  )
}

export const connect = Effect.fnUntraced(function* (
  { era, link }: { era: string; link: string },
  serving: Omit<Server.Options, "info">,
  options: Client.Options = {}
) {
  const server = yield* Server.make({ info, ...serving })
  const endpoint = server.http()
  const sent: Array<{ method?: string; params?: JsonObject; headers?: HttpRequest["headers"] }> = []
  const cuts: Array<() => void> = []
  const stream: Transport = {
    kind: "stream",
    name: "memory",
    restartable: true,
    open: Effect.fnUntraced(function* () {
      const [up, down] = [yield* pipe, yield* pipe]
      const end = (to: typeof up, from: typeof up) => ({
        send: (text: string) => Effect.asVoid(Queue.offer(to, text)),
        incoming: Stream.fromQueue(from)
      })
      const accepting = yield* server.accept(end(down, up)).pipe(Effect.ensuring(Queue.end(down)), Effect.forkScoped)
      cuts.push(() => accepting.interruptUnsafe())
      const { send, incoming } = end(up, down)
      return { incoming, send: (text: string) => Effect.suspend(() => (sent.push(JSON.parse(text)), send(text))) }
    })
  }
  const http: Transport = {
    kind: "exchange",
    name: "http",
    credentials: false,
    exchange: (request) =>
      Effect.suspend(() => {
        sent.push({ ...JSON.parse(request.body ?? "{}"), headers: request.headers })
        return exchange(endpoint, request, cuts)
      })
  }
  const client = yield* Client.make({ info, mode: era, ...options }).pipe(
    Effect.provideService(Transport, link === "stream" ? stream : http)
  )
  /** Ends every open stream from the server's side. */
  const cut = Effect.sync(() => cuts.splice(0).forEach((interrupt) => interrupt()))
  return { server, endpoint, client, sent, cut }
})

export const question = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }
}

export const accepted = { action: "accept", content: { name: "Ada" } }
export const answers = { "elicitation/create": () => Effect.succeed(accepted) }
export const tool = { name: "tool", arguments: {} }
