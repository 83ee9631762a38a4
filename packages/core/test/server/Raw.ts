/** A server driven with raw messages, on virtual time. Each action returns once the server has gone quiet. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Logger from "effect/Logger"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { type Headers, type HttpOptions, type JsonObject, Server } from "mcp-negotiate"
import { expect } from "vitest"

export const run = <E>(program: () => Generator<Effect.Effect<unknown, E, Scope.Scope>, void, never>) =>
  Effect.gen(program).pipe(Effect.scoped, Effect.provide([TestClock.layer(), Logger.layer([])]), Effect.runPromise)

export const quiet = Effect.forEach(Array(20), () => Effect.yieldNow, { discard: true })
export const pass = (ms: number) => Effect.andThen(TestClock.adjust(ms), quiet)

export const [modern, legacy, batching] = ["2026-07-28", "2025-11-25", "2025-03-26"]
export const _meta = {
  "io.modelcontextprotocol/protocolVersion": modern,
  "io.modelcontextprotocol/clientCapabilities": {}
}
export const mirrored = (method: string) => ({ "mcp-protocol-version": modern, "mcp-method": method })

export const request = (id: number | string, method: string, params?: JsonObject) => ({
  jsonrpc: "2.0",
  id,
  method,
  params
})
export const notification = (method: string, params?: JsonObject) => ({ jsonrpc: "2.0", method, params })
export const cancel = (requestId: number) => notification("notifications/cancelled", { requestId })
export const initialize = (protocolVersion = legacy) =>
  request("hello", "initialize", { protocolVersion, capabilities: { roots: {} } })

export const refusal = (code: number, text = "") => ({ error: { code, message: expect.stringContaining(text) } })

/** An error with no id at all, as from 2025-11-25. */
export const unnamed = (code: number, text = "") =>
  expect.toSatisfy(({ id, error }) => id === undefined && error.code === code && error.message.includes(text))

/** `echo` returns its params, `who` its context, `wait` never returns, and `ask` asks for roots. */
export const serverOf = (options: Partial<Server.Options> = {}) =>
  Server.make({
    info: { name: "raw", version: "1.0.0" },
    ...options,
    handlers: {
      "tools/list": () => Effect.succeed({ tools: [] }),
      echo: (params) => Effect.succeed(params),
      who: (_, { era, version, caller }) => Effect.succeed({ era, version, caller }),
      wait: () => Effect.never,
      ask: (_, context) => context.ask({ roots: { method: "roots/list" } }),
      ...options.handlers
    }
  })

const textOf = (message: unknown) => (typeof message === "string" ? message : JSON.stringify(message))

export const httpOf = (server: Server.Server, options?: HttpOptions) => {
  const endpoint = server.http(options)

  const exchange = Effect.fnUntraced(function* (method: string, headers: Headers = {}, body = "", url = "/mcp") {
    const seen = { status: 0, headers: {} as Headers, messages: [] as Array<unknown>, comments: 0, over: false }
    const reading = Latch.makeUnsafe(true)
    const fiber = yield* Effect.forkScoped(
      endpoint.handle(
        { method, url, headers: { host: "localhost", ...headers }, body },
        {
          reply: (status, head, text) =>
            void Object.assign(seen, { status, headers: head, messages: text === "" ? [] : [JSON.parse(text)] }),
          stream: (status, head) => {
            Object.assign(seen, { status, headers: head })
            return (chunk) =>
              Effect.map(reading.await, () => {
                if (chunk.startsWith(":")) seen.comments++
                for (const [, data] of chunk.matchAll(/^data: (.+)$/gm)) seen.messages.push(JSON.parse(data!))
              })
          }
        }
      )
    )
    fiber.addObserver(() => void (seen.over = true))
    yield* quiet
    return Object.assign(seen, {
      reading,
      hangUp: Effect.andThen(
        Effect.sync(() => fiber.interruptUnsafe()),
        quiet
      )
    })
  })

  const post = (message: unknown, headers: Headers = {}) =>
    exchange("POST", { "content-type": "application/json", ...headers }, textOf(message))

  /** Opens a session, and gives the headers of its requests. */
  const open = (version = legacy, headers: Headers = {}) =>
    Effect.map(post(initialize(version), headers), (reply) => ({
      ...headers,
      "mcp-session-id": reply.headers["mcp-session-id"]
    }))

  return { exchange, post, open }
}

export const streamOf = Effect.fnUntraced(function* (server: Server.Server) {
  const incoming = yield* Queue.unbounded<string, Cause.Done>()
  const seen = { messages: [] as Array<JsonObject>, over: false }
  const reading = Latch.makeUnsafe(true)
  const fiber = yield* Effect.forkScoped(
    server.accept({
      incoming: Stream.fromQueue(incoming),
      send: (text) => Effect.map(reading.await, () => void seen.messages.push(JSON.parse(text)))
    })
  )
  fiber.addObserver(() => void (seen.over = true))
  /** Sends messages, and gives what came back meanwhile. */
  const send = Effect.fnUntraced(function* (...messages: Array<unknown>) {
    const before = seen.messages.length
    yield* Effect.andThen(Queue.offerAll(incoming, messages.map(textOf)), quiet)
    return seen.messages.slice(before)
  })
  return Object.assign(seen, { send, reading, end: Effect.andThen(Queue.end(incoming), quiet) })
})
