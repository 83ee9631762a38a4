/** Scripted servers for the client, on a stream and on HTTP. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { Client, type HttpReply, Transport } from "mcp-negotiate"
import { info } from "../Pair.ts"

export const [M, L] = ["2026-07-28", "2025-11-25"]
export const session = "0b7e4c1a-session"
export const complete = { resultType: "complete" }
export const openings = {
  modern: { "server/discover": { result: { ...complete, supportedVersions: [M], capabilities: {} } } },
  legacy: {
    "server/discover": { error: { code: -32601, message: "Method not found" } },
    initialize: { result: { protocolVersion: L, capabilities: {}, serverInfo: info } }
  }
}
const turn = Effect.replicateEffect(
  Effect.promise(() => new Promise(setImmediate)),
  10
)
export const count = (sent: Array<string>, method: string) => sent.filter((one) => one === method).length

/** A server on a stream. What `script` returns nothing for is answered as the era's opening, or not at all. */
export const onStream = (era: string, script: (message, exit: () => void) => Array<object> | void = () => {}) => {
  const sent: Array<string> = []
  const open = Effect.fnUntraced(function* () {
    const down = yield* Queue.unbounded<string, Cause.Done>()
    const send = (text: string) =>
      Effect.sync(() => {
        const message = JSON.parse(text)
        sent.push(message.method)
        const opening = openings[era][message.method]
        const replies =
          script(message, () => void Queue.endUnsafe(down)) ?? (opening ? [{ id: message.id, ...opening }] : [])
        for (const reply of replies) Queue.offerUnsafe(down, JSON.stringify({ jsonrpc: "2.0", ...reply }))
      })
    return { send, incoming: Stream.fromQueue(down) }
  })
  return { sent, transport: { kind: "stream", name: "script", key: "key", restartable: true, open } as const }
}

export const reply = (status: number, body?: object, headers = {}): HttpReply => ({
  status,
  headers: { "mcp-session-id": session, ...headers },
  body: body ? JSON.stringify({ jsonrpc: "2.0", id: "own", ...body }) : ""
})

/** The same on HTTP. A cancellation takes some turns to arrive, and `held` counts the exchanges that are not over. */
export const onHttp = (era: string, script: (method: string, request) => HttpReply | void = () => {}) => {
  const sent: Array<string> = []
  const held = new Set()
  const exchange = Effect.fnUntraced(function* (request) {
    const { id, method = request.method } = JSON.parse(request.body ?? "{}")
    yield* Effect.acquireRelease(
      Effect.sync(() => held.add(request)),
      () => Effect.sync(() => held.delete(request))
    )
    if (method === "notifications/cancelled") yield* turn
    sent.push(method)
    const opening = openings[era][method]
    const usual = opening ? reply(200, opening) : id === undefined ? reply(method === "GET" ? 405 : 202) : undefined
    const answer = script(method, request) ?? usual ?? (yield* Effect.never)
    const { body } = answer
    return typeof body === "string" ? { ...answer, body: body.replace('"id":"own"', `"id":${id ?? null}`) } : answer
  })
  return {
    sent,
    held,
    transport: { kind: "exchange", name: "http", key: "key", credentials: false, exchange } as const
  }
}

export const connect = Effect.fnUntraced(function* ({ transport }: { transport: Transport }, options?: Client.Options) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const client = yield* Client.make(options).pipe(Effect.provideService(Transport, transport), Scope.provide(scope))
  return { ...client, close: Scope.close(scope, Exit.void) }
})

/** The result or the error that an effect has come to after some seconds, or "waiting". */
export const after = Effect.fnUntraced(function* (seconds: number, effect) {
  const fiber = yield* Effect.forkChild(Effect.catch(effect, Effect.succeed))
  for (let tick = 0; tick <= seconds * 4; tick++) yield* Effect.andThen(turn, TestClock.adjust(250))
  return yield* fiber.pollUnsafe() ?? Effect.succeed("waiting")
})
