/** A bridge in memory, on a clock that moves only when a test moves it. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { Bridge, Client, type Connection, type JsonObject, type Server, Transport } from "mcp-negotiate"
import { type Host, Link } from "mcp-negotiate/testkit"

export const run = (body: () => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>) =>
  Effect.runPromise(Effect.scoped(Effect.gen(body)).pipe(Effect.provide([TestClock.layer(), Logger.layer([])])))

/** Moves the clock in steps, so that what each one sets off has run before the next. */
export const passing = (ms: number, step: number) => {
  const settle = Effect.replicateEffect(Effect.yieldNow, 50)
  return Effect.andThen(settle, Effect.replicateEffect(Effect.andThen(TestClock.adjust(step), settle), ms / step))
}

export type Kind = "stream" | "http"

export const bridgeTo = (host: Host, kind: Kind, options?: Bridge.Options) =>
  Effect.provideService(Bridge.make(options), Transport, Link[kind](host))

export const clientOf = (bridge: Server.Server, kind: Kind, options?: Client.Options) =>
  Effect.provideService(Client.make(options), Transport, Link[kind](bridge))

export const form = (message: string) => ({ message, requestedSchema: { type: "object", properties: {} } })

export const accept = (word: unknown) => ({ action: "accept", content: { word } })

export interface Message {
  readonly id?: number | string
  readonly method?: string
  readonly params?: JsonObject
  readonly result?: JsonObject
  readonly error?: { readonly code: number; readonly message: string }
}

export interface Process {
  readonly send: (message: Message) => Effect.Effect<void>
  /** Waits for the next message with this method, or with none for the next response. */
  readonly next: (method?: string) => Effect.Effect<Message>
  readonly heard: Array<Message>
  readonly crash: Effect.Effect<void>
  readonly exited: Effect.Effect<void>
  running: boolean
}

/** A legacy stdio server that does the handshake and lists by itself. The test plays the rest of each process. */
export const puppet = Effect.gen(function* () {
  const started = yield* Queue.unbounded<Process>()
  const all: Array<Process> = []
  const builtIn: Record<string, JsonObject> = {
    initialize: {
      protocolVersion: "2025-11-25",
      serverInfo: { name: "puppet", version: "1" },
      capabilities: { tools: {}, resources: { subscribe: true }, logging: {}, tasks: { list: {} } }
    },
    "tools/list": { tools: [] },
    "logging/setLevel": {},
    "resources/subscribe": {},
    ping: {}
  }
  const accept = Effect.fnUntraced(function* (connection: Connection) {
    const inbox = yield* Queue.unbounded<Message>()
    const [crashes, exits] = [yield* Queue.unbounded<true>(), yield* Queue.unbounded<true>()]
    const process: Process = {
      heard: [],
      running: true,
      crash: Effect.asVoid(Queue.offer(crashes, true)),
      exited: Effect.asVoid(Queue.take(exits)),
      send: (message) => Effect.ignore(connection.send(JSON.stringify({ jsonrpc: "2.0", ...message }))),
      next: (method) => Effect.repeat(Queue.take(inbox), { until: (message) => message.method === method })
    }
    all.push(process)
    yield* Queue.offer(started, process)
    const read = Stream.runForEach(connection.incoming, (frame) => {
      const message: Message = JSON.parse(frame as string)
      const { id, method = "" } = message
      process.heard.push(message)
      if (method === "server/discover") return process.send({ id, error: { code: -32601, message: "Unknown." } })
      return method in builtIn ? process.send({ id, result: builtIn[method] }) : Queue.offer(inbox, message)
    })
    yield* Effect.ensuring(
      Effect.raceFirst(read, Queue.take(crashes)),
      Effect.andThen(
        Effect.sync(() => (process.running = false)),
        Queue.offer(exits, true)
      )
    )
  })
  const host: Host = { accept, http: () => Effect.runSync(Effect.die("A puppet has no HTTP.")) }
  return { host, all, started: Queue.take(started) }
})

/** One round of a modern call over HTTP, as a client sends it that does as it likes with requestState. */
export const round = (bridge: Server.Server, more: JsonObject = {}, capabilities: JsonObject = { elicitation: {} }) =>
  Effect.gen(function* () {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": capabilities
    }
    const { body } = yield* Link.http(bridge).exchange({
      method: "POST",
      headers: {
        "content-type": "application/json",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "tool"
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "tool", ...more, _meta } })
    })
    return JSON.parse(body as string) as Message
  }).pipe(Effect.scoped)

/** The retry that answers a round's questions. */
export const answering = ({ result }: Message, answer: JsonObject) => ({
  requestState: result?.requestState,
  inputResponses: Object.fromEntries(Object.keys(result?.inputRequests ?? {}).map((key) => [key, answer]))
})
