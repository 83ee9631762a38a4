/** Releases meet during a deployment, so each reads what the others wrote. Never edit a fixture: add a version. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Server, type SessionRecord, SessionStore } from "mcp-negotiate"
import { readFileSync } from "node:fs"
import { describe, expect, test } from "vitest"
import { accepted, connect, info, post, postModern, question, run, tool } from "../Pair.ts"

const fixture = (name: string) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url), "utf8").trim()

describe("requestState", () => {
  // Sealed at time 0, after `once` had run and the first question had been answered.
  const saved = fixture("request-state-v1.txt")
  const resume = Effect.fnUntraced(function* (requestState: string) {
    const handler: Server.Handler = Effect.fnUntraced(function* (_, context) {
      const order = yield* context.once("order", Effect.succeed("run again"))
      return { order, ...(yield* context.ask({ first: question })), ...(yield* context.ask({ second: question })) }
    })
    const server = yield* Server.make({ info, secret: "fixture", handlers: { "tools/call": handler } })
    const params = { ...tool, requestState, inputResponses: { second: { action: "decline" } } }
    return (yield* postModern(server.http(), "tools/call", params)).json
  })

  test("of version 1 resumes its call", () =>
    run(function* () {
      const { result } = yield* resume(saved)
      expect(result).toMatchObject({ order: 7, first: accepted, second: { action: "decline" } })
    }))

  test("of a later version is refused", () =>
    run(function* () {
      expect((yield* resume(saved.replace(/^1/, "2"))).error).toMatchObject({ code: -32602 })
    }))
})

describe("signals between replicas", () => {
  const saved = fixture("signals-v1.jsonl").split(/\r?\n/)
  const updated = "notifications/resources/updated"

  /** A replica whose store has every session, with the channel in the test's hands. */
  const replica = Effect.fnUntraced(function* (secret?: string) {
    const record: SessionRecord = { version: "2025-11-25", capabilities: {}, warned: false, subscriptions: [] }
    const broadcasts: Array<string> = []
    let receive: (text: string) => Effect.Effect<void> = () => Effect.void
    const store: SessionStore.SessionStore = {
      create: () => Effect.succeed(true),
      touch: () => Effect.succeed(record),
      update: () => Effect.void,
      remove: () => Effect.void,
      replicas: {
        broadcast: (text) => Effect.sync(() => void broadcasts.push(text)),
        receive: (onText) => Effect.sync(() => void (receive = onText))
      }
    }
    const handlers = { "resources/list": () => Effect.succeed({ resources: [] }) }
    const pair = yield* connect({ era: "modern", link: "http" }, { handlers, secret }).pipe(
      Effect.provideService(SessionStore.SessionStore, store)
    )
    return { ...pair, broadcasts, receive }
  })

  test("are written as in version 1", () =>
    run(function* () {
      const { server, endpoint, broadcasts } = yield* replica()
      const headers = { host: "localhost", accept: "text/event-stream", "mcp-session-id": "s" }
      const inSession = (message: object) => post(endpoint, { jsonrpc: "2.0", ...message }, { "mcp-session-id": "s" })
      const bare = (method: string) =>
        endpoint.handle(
          { method, url: "/mcp", headers, body: "" },
          { reply: () => {}, stream: () => () => Effect.void }
        )

      yield* server.publish(updated, { uri: "note://1" })
      yield* inSession({ method: "notifications/cancelled", params: { requestId: 1 } })
      yield* inSession({ id: "q", result: accepted })
      yield* Effect.forkScoped(bare("GET"), { startImmediately: true })
      yield* bare("DELETE")
      expect(broadcasts.map((text) => ({ ...JSON.parse(text), from: "other" }))).toEqual(
        saved.map((line) => JSON.parse(line))
      )
    }))

  test("are acted on in version 1, and skipped in a later one", () =>
    run(function* () {
      const { client, receive } = yield* replica()
      const changes = yield* client.listen({ resourceSubscriptions: ["note://1", "note://2"] })
      yield* receive(saved[0]!.replace(`"format":1`, `"format":2`).replace("note://1", "note://2"))
      yield* receive(saved[0]!)
      const heard = yield* Stream.runCollect(Stream.take(changes, 1))
      expect(heard).toMatchObject([{ method: updated, params: { uri: "note://1" } }])
    }))

  test("are opened in version 1, when a secret has sealed them", () =>
    run(function* () {
      const { client, receive } = yield* replica("fixture")
      const changes = yield* client.listen({ resourceSubscriptions: ["note://1"] })
      yield* receive(fixture("signal-sealed-v1.json"))
      const heard = yield* Stream.runCollect(Stream.take(changes, 1))
      expect(heard).toMatchObject([{ method: updated, params: { uri: "note://1" } }])
    }))
})
