/** Hosts that bend a rule, and calls that are quiet for long. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { JsonRpc, Mcp } from "mcp-negotiate"
import { describe, expect, onTestFinished, test, vi } from "vitest"
import {
  _meta,
  cancel,
  httpOf,
  initialize,
  legacy,
  mirrored,
  modern,
  notification,
  pass,
  quiet,
  refusal,
  request,
  run,
  serverOf,
  streamOf,
  unnamed
} from "./Raw.ts"

const eventsOnly = { accept: "text/event-stream" }

test("two calls with one id each get their own result, and a cancellation of that id stops neither", () =>
  run(function* () {
    const gate = yield* Deferred.make<void>()
    const { post, open } = httpOf(
      yield* serverOf({ handlers: { held: (params) => Effect.as(Deferred.await(gate), params) } })
    )
    const session = yield* open()
    const calls = [
      yield* post(request(1, "held", { n: 1 }), session),
      yield* post(request(1, "held", { n: 2 }), session)
    ]
    const last = yield* post(request(1, "wait"), session)
    yield* post(cancel(1), session)
    yield* Effect.andThen(Deferred.succeed(gate, undefined), quiet)
    expect(calls.map(({ messages }) => messages)).toMatchObject([1, 2].map((n) => [{ id: 1, result: { n } }]))
    expect(last.over).toBe(false)
    yield* post(cancel(1), session)
    expect(last).toMatchObject({ over: true, messages: [] })
  }))

test("null params are none", () =>
  run(function* () {
    const { send } = yield* streamOf(yield* serverOf())
    yield* send(initialize())
    expect(yield* send({ ...request(1, "echo"), params: null })).toEqual([{ jsonrpc: "2.0", id: 1, result: {} }])
  }))

test("a client that accepts only an event stream gets results in one, and refusals under their status", () =>
  run(function* () {
    const { post } = httpOf(yield* serverOf())
    const opened = yield* post(initialize(), eventsOnly)
    expect(opened).toMatchObject({ headers: { "content-type": eventsOnly.accept }, messages: [{ result: {} }] })
    const session = { ...eventsOnly, "mcp-session-id": opened.headers["mcp-session-id"] }
    expect((yield* post(notification("notifications/initialized"), session)).status).toBe(202)
    expect((yield* post(request(1, "echo"), eventsOnly)).status).toBe(400)
  }))

test("a modern client's notification is heard, though its revision has dropped it", () =>
  run(function* () {
    const onNotification = vi.fn(() => Effect.void)
    const { post } = httpOf(yield* serverOf({ onNotification }))
    const told = yield* post(notification("notifications/roots/list_changed"), { "mcp-protocol-version": modern })
    expect([told.status, onNotification.mock.calls.length]).toEqual([202, 1])
  }))

describe.each([
  ["2025-06-18", { id: null, ...refusal(-32700) }],
  [legacy, unnamed(-32700)],
  [modern, unnamed(-32700)]
])("an error with no known id at %s", (version, expected) => {
  test("on HTTP", () =>
    run(function* () {
      const { post } = httpOf(yield* serverOf())
      expect((yield* post("{", { "mcp-protocol-version": version })).messages).toMatchObject([expected])
    }))

  test("on a stream", () =>
    run(function* () {
      const { send } = yield* streamOf(yield* serverOf())
      yield* send(version === modern ? request(1, "echo", { _meta }) : initialize(version))
      expect(yield* send("{")).toMatchObject([expected])
    }))
})

test.each([
  [`{"method":"m","params":{"id":1,"a":"@"},"jsonrpc":"2.0","id":70}`, 70],
  [`{"params":{"a":"@"}, "id" : "a\\"b" , "method":"m","trace":null}\n`, 'a"b'],
  [`{"method":"a\\/b","id":-3,"params":{"a":"@"}}`, -3],
  [`{"method":"m","params":{"a":"@","id":1}}`, null],
  [`{"method":"m","params":{"a":"@"},"note":",\\"id\\":5"}`, null],
  [`{"method":"m","params":{"a":"@"},"id":1.5}`, null]
])("a message too large to parse, %s, is refused by the id %s", (text, id) => {
  const limits = { messageBytes: 3000, nesting: 9, inFlight: 9 }
  expect(JsonRpc.parse(text.replace("@", "x".repeat(3000)), limits)).toMatchObject({ _tag: "Invalid", id })
})

test("a request that is not UTF-8 does not run, and is refused with its id and the cause", async () => {
  const echo = vi.fn(() => ({}))
  const server = Mcp.server({ info: { name: "strict", version: "1" }, handlers: { echo } })
  onTestFinished(server.close)
  const body = Buffer.from(JSON.stringify(request(70, "echo", { _meta, text: "café" })), "latin1")
  const headers = { "content-type": "application/json", ...mirrored("echo") }
  const response = await server.fetch(new Request("http://localhost/mcp", { method: "POST", headers, body }))
  expect([response.status, await response.json()]).toMatchObject([400, { id: 70, ...refusal(-32700, "UTF-8") }])
  expect(echo).not.toHaveBeenCalled()
})

describe("a call that is quiet", () => {
  const handlers = { slow: () => Effect.as(Effect.sleep(40_000), {}) }
  const slow = request(1, "slow", { _meta })

  test("gets its headers and a comment every 15 seconds, and then its result", () =>
    run(function* () {
      const call = yield* httpOf(yield* serverOf({ handlers })).post(slow, mirrored("slow"))
      yield* pass(14_999)
      expect(call.status).toBe(0)
      yield* pass(1)
      expect(call).toMatchObject({ status: 200, headers: { "content-type": eventsOnly.accept }, comments: 1 })
      yield* pass(60_000)
      expect(call).toMatchObject({ comments: 2, messages: [{ id: 1, result: {} }], over: true })
    }))

  test("stays silent for a client that takes only JSON", () =>
    run(function* () {
      const { post } = httpOf(yield* serverOf({ handlers }))
      const call = yield* post(slow, { ...mirrored("slow"), accept: "application/json" })
      yield* pass(40_000)
      expect(call).toMatchObject({ headers: { "content-type": "application/json" }, comments: 0, over: true })
    }))
})
