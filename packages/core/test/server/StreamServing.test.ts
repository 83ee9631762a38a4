import * as Effect from "effect/Effect"
import * as TestConsole from "effect/testing/TestConsole"
import { describe, expect, test } from "vitest"
import {
  _meta,
  batching,
  notification,
  cancel,
  initialize,
  legacy,
  modern,
  pass,
  quiet,
  refusal,
  request,
  run,
  serverOf,
  streamOf,
  unnamed
} from "./Raw.ts"

describe("a stream", () => {
  test("serves only ping and modern requests before initialize, and both eras after it", () =>
    run(function* () {
      const { send } = yield* streamOf(yield* serverOf())
      const both = [request(1, "who", { _meta }), request(2, "who")]
      expect(yield* send(request(0, "ping"), ...both)).toMatchObject([
        { result: {} },
        { result: { version: modern } },
        refusal(-32600, "initialize")
      ])
      yield* send(initialize())
      expect(yield* send(...both)).toMatchObject([{ result: { version: modern } }, { result: { version: legacy } }])
    }))

  test("tells a bare server/discover what it lacks, unless the server is legacy-only", () =>
    run(function* () {
      const [dual, old] = [yield* streamOf(yield* serverOf()), yield* streamOf(yield* serverOf({ era: "legacy" }))]
      expect(yield* dual.send(request(1, "server/discover"))).toMatchObject([refusal(-32602, modern)])
      expect(yield* old.send(request(1, "server/discover"))).toMatchObject([refusal(-32600)])
    }))

  test("keeps no session from an initialize that fails", () =>
    run(function* () {
      const { send } = yield* streamOf(
        yield* serverOf({ instructions: "x".repeat(1000), limits: { messageBytes: 1000 } })
      )
      expect(yield* send(initialize())).toMatchObject([refusal(-32603, "messageBytes")])
      expect(yield* send(request(1, "who"))).toMatchObject([refusal(-32600, "not initialized")])
    }))

  test("bounds its requests in flight, refuses a duplicate id without using it, and answers no cancelled one", () =>
    run(function* () {
      const { send } = yield* streamOf(yield* serverOf({ limits: { inFlight: 1 } }))
      expect(yield* send(...[1, 1, 2].map((id) => request(id, "wait", { _meta })))).toMatchObject([
        unnamed(-32600, "already in flight"),
        { id: 2, ...refusal(-32603, "inFlight limit of 1") }
      ])
      expect(yield* send(cancel(1))).toEqual([])
      expect(yield* send(request(1, "who", { _meta }))).toMatchObject([{ id: 1, result: {} }])
    }))

  test.each([
    ["too large", { roots: [], padding: "x".repeat(1000) }, "messageBytes"],
    ["broken", null, "Invalid message"]
  ])("fails the call whose answer is %s, and not the call that shares its id", (_, result, cause) =>
    run(function* () {
      const { send } = yield* streamOf(yield* serverOf({ limits: { messageBytes: 1000 } }))
      yield* send(initialize(), request(1, "wait"))
      expect(yield* send(request(2, "ask"))).toMatchObject([{ id: 1, method: "roots/list" }])
      const replies = yield* send({ jsonrpc: "2.0", id: 1, result })
      expect(replies.filter(({ id }) => id !== undefined)).toMatchObject([{ id: 2, ...refusal(-32603, cause) }])
    })
  )

  test("sends no notification that its client's revision lacks", () =>
    run(function* () {
      const method = "notifications/elicitation/complete"
      const server = yield* serverOf({ handlers: { tell: (_, context) => Effect.as(context.notify(method), {}) } })
      const streams = [yield* streamOf(server), yield* streamOf(server), yield* streamOf(server)] as const
      yield* streams[0].send(initialize("2025-06-18"), request(1, "tell"))
      yield* streams[1].send(initialize(legacy), request(1, "tell"))
      yield* streams[2].send(request(1, "tell", { _meta }))
      yield* Effect.andThen(server.publish(method), quiet)
      expect(streams.map(({ messages }) => messages.filter((it) => it.method === method).length)).toEqual([0, 2, 0])
    }))

  test("sends nothing more for a cancelled request, even from its finalizers", () =>
    run(function* () {
      const server = yield* serverOf({
        handlers: { wait: (_, context) => Effect.ensuring(Effect.never, context.progress({ progress: 1 })) }
      })
      const { send } = yield* streamOf(server)
      expect(yield* send(request(1, "wait", { _meta: { ..._meta, progressToken: 1 } }), cancel(1))).toEqual([])
    }))
})

test.each([1, 4])("slow notifications in frames of %d hold up a stream, and none is lost", (size) =>
  run(function* () {
    let begun = 0
    const onNotification = () => Effect.suspend(() => (begun++, Effect.sleep(1000)))
    const { send } = yield* streamOf(yield* serverOf({ onNotification, limits: { inFlight: 4 } }))
    const frame = size === 1 ? notification("x") : Array(size).fill(notification("x"))
    yield* send(initialize(batching), ...Array(40 / size).fill(frame))
    expect(begun).toBeLessThanOrEqual(9)
    yield* pass(60_000)
    expect(begun).toBe(40)
  })
)

test("a handler's failure is logged to stderr, since stdout may carry the protocol", () =>
  Effect.gen(function* () {
    const { send } = yield* streamOf(yield* serverOf({ handlers: { broken: () => Effect.fail("secret") } }))
    expect(JSON.stringify(yield* send(request(1, "broken", { _meta })))).not.toContain("secret")
    expect(yield* TestConsole.logLines).toEqual([])
    expect(String(yield* TestConsole.errorLines)).toContain("secret")
  }).pipe(Effect.scoped, Effect.provide(TestConsole.layer), Effect.runPromise))

describe("when its input has ended, a stream", () => {
  const slow = { slow: ({ ms }: { ms?: unknown }) => Effect.as(Effect.sleep(Number(ms)), {}) }

  test("goes on for as long as replies keep going out", () =>
    run(function* () {
      const stream = yield* streamOf(yield* serverOf({ handlers: slow }))
      yield* stream.send(...[4000, 8000, 12_000].map((ms) => request(ms, "slow", { _meta, ms })))
      yield* Effect.andThen(stream.end, pass(12_000))
      expect(stream).toMatchObject({ messages: [{ result: {} }, { result: {} }, { result: {} }], over: true })
    }))

  test.each(["handler", "reader"])("gives up on a %s that is stuck", (stuck) =>
    run(function* () {
      const stream = yield* streamOf(yield* serverOf())
      if (stuck === "reader") yield* stream.reading.close
      yield* stream.send(request(1, stuck === "reader" ? "who" : "wait", { _meta }))
      yield* Effect.andThen(stream.end, pass(5000))
      expect(stream.over).toBe(true)
    })
  )
})
