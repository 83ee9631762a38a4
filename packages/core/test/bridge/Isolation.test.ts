import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { type Bridge, type HttpEndpoint, type JsonObject, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { accept, answering, bridgeTo, clientOf, form, type Process, puppet, round, run } from "./Rig.ts"

const tool = { name: "tool" }
const elicit = (id: string) => ({ id, method: "elicitation/create", params: form(id) })

const rig = Effect.fnUntraced(function* (options?: Bridge.Options) {
  const server = yield* puppet
  return { ...server, bridge: yield* bridgeTo(server.host, "stream", options) }
})

/** A modern client that notes what it is asked. */
const asked = Effect.fnUntraced(function* (bridge: Server.Server, kind: "http" | "stream" = "http") {
  const seen: Array<unknown> = []
  const answer = ({ message }: JsonObject) => Effect.sync(() => accept(seen.push(message)))
  return { seen, client: yield* clientOf(bridge, kind, { answers: { "elicitation/create": answer } }) }
})

/** A call whose client has gone away with a question. */
const parked = Effect.fnUntraced(function* (options?: Bridge.Options) {
  const made = yield* rig(options)
  const first = yield* Effect.forkChild(round(made.bridge))
  const process = yield* made.started
  const call = yield* process.next("tools/call")
  yield* process.send(elicit("one"))
  return { ...made, process, call, question: yield* Fiber.join(first) }
})

const finish = (process: Process, result: JsonObject = {}) =>
  Effect.flatMap(process.next("tools/call"), ({ id }) => process.send({ id, result }))

describe("modern clients of a legacy server", () => {
  test.each([
    ["http", 1],
    ["http", 4],
    ["stream", 4]
  ] as const)("20 calls at once on %s each get their own question, with a pool of %i", (kind, pool) =>
    run(function* () {
      const server = yield* Server.make({
        info: { name: "far", version: "1" },
        era: "legacy",
        handlers: {
          "tools/call": Effect.fnUntraced(function* ({ name }, context) {
            for (let turn = Number(name); turn < 20; turn++) yield* Effect.yieldNow
            return yield* context.ask({ word: { method: "elicitation/create", params: form(String(name)) } })
          })
        }
      })
      const { client } = yield* asked(yield* bridgeTo(server, "stream", { pool }), kind)
      const names = Array.from({ length: 20 }, (_, index) => String(index))
      const one = (name: string) =>
        client.request(
          "tools/call",
          { name },
          { answers: { "elicitation/create": ({ message }) => Effect.succeed(accept([name, message].join())) } }
        )
      const results = yield* Effect.forEach(names, one, { concurrency: "unbounded" })
      expect(results.map(({ word }) => word)).toEqual(names.map((name) => accept(`${name},${name}`)))
    })
  )

  test("calls that cannot be asked are all in flight at once on one process", () =>
    run(function* () {
      const { bridge, started, all } = yield* rig()
      const client = yield* clientOf(bridge, "http")
      const calls = yield* Effect.forkChild(
        Effect.replicateEffect(client.request("tools/call", tool), 32, { concurrency: "unbounded" })
      )
      const process = yield* started
      for (const { id } of yield* Effect.replicateEffect(process.next("tools/call"), 32)) {
        yield* process.send({ id, result: {} })
      }
      expect([(yield* Fiber.join(calls)).length, all.length]).toEqual([32, 1])
    }))

  test("calls made one after another reach the same process", () =>
    run(function* () {
      const { bridge, started, all } = yield* rig()
      const { client } = yield* asked(bridge)
      yield* client.request("tools/list")
      yield* Effect.forkChild(Effect.forever(finish(yield* started)))
      yield* Effect.replicateEffect(Effect.andThen(client.request("tools/call", tool), client.request("tools/list")), 3)
      expect(all).toHaveLength(1)
    }))

  test("another method neither waits for a held call nor runs beside it, and its question is refused", () =>
    run(function* () {
      const { bridge, started, process } = yield* parked({ pool: 1 })
      const { client, seen } = yield* asked(bridge)
      yield* Effect.forkChild(client.request("a/other"))
      const spare = yield* started
      yield* spare.next("a/other")
      yield* spare.send(elicit("stray"))
      expect((yield* spare.next()).error?.message).toContain("No call is in progress")
      expect([seen, process.heard.filter(({ method }) => method === "a/other")]).toEqual([[], []])
    }))

  test("a cancelled call's late question never reaches the next client", () =>
    run(function* () {
      const { bridge, started } = yield* rig({ pool: 1 })
      const [first, second] = [yield* asked(bridge), yield* asked(bridge)]
      const cancelled = yield* Effect.forkChild(first.client.request("tools/call", tool))
      const old = yield* started
      yield* old.next("tools/call")
      yield* Fiber.interrupt(cancelled)
      yield* old.next("notifications/cancelled")
      const next = yield* Effect.forkChild(second.client.request("tools/call", tool))
      const fresh = yield* started
      const { id } = yield* fresh.next("tools/call")
      yield* old.send(elicit("late"))
      yield* fresh.send(elicit("own"))
      yield* fresh.next()
      yield* fresh.send({ id, result: {} })
      yield* Fiber.join(next)
      expect([first.seen, second.seen, old.running]).toEqual([[], ["own"], false])
    }))

  test("a process that replaces another has every subscription before it gets a call", () =>
    run(function* () {
      const { bridge, started } = yield* rig({ pool: 1 })
      const { client } = yield* asked(bridge)
      yield* client.listen({ resourceSubscriptions: ["file:///a", "file:///b", "file:///c"] })
      const cancelled = yield* Effect.forkChild(client.request("tools/call", tool))
      const old = yield* started
      yield* Effect.andThen(old.next("tools/call"), Fiber.interrupt(cancelled))
      yield* old.next("notifications/cancelled")
      yield* Effect.forkChild(client.request("tools/call", tool))
      const fresh = yield* started
      yield* fresh.next("tools/call")
      expect(fresh.heard.slice(-4).map(({ method, params }) => params?.uri ?? method)).toEqual([
        "file:///a",
        "file:///b",
        "file:///c",
        "tools/call"
      ])
    }))

  test("a process that knows one client's roots never serves a client with others", () =>
    run(function* () {
      const { bridge, started, all } = yield* rig({ pool: 1 })
      const rooted = (uri: string) =>
        clientOf(bridge, "http", { answers: { "roots/list": () => Effect.succeed({ roots: [{ uri }] }) } })
      const [mine, theirs] = [yield* rooted("file:///mine"), yield* rooted("file:///theirs")]
      const serve = Effect.fnUntraced(function* (process: Process) {
        const { id } = yield* process.next("tools/call")
        yield* process.send({ id: "roots", method: "roots/list" })
        yield* process.send({ id, result: (yield* process.next()).result })
      })
      yield* Effect.forkChild(
        Effect.forever(Effect.flatMap(started, (process) => Effect.forkChild(Effect.forever(serve(process)))))
      )
      const uris = []
      for (const client of [mine, mine, theirs]) uris.push((yield* client.request("tools/call", tool)).roots)
      expect(uris).toEqual(["mine", "mine", "theirs"].map((name) => [{ uri: `file:///${name}` }]))
      expect(all.map(({ heard }) => heard.filter(({ method }) => method === "tools/call").length)).toEqual([2, 1])
    }))

  test("a server that asked for roots before any call is told to ask again, and gets the caller's", () =>
    run(function* () {
      const { bridge, started } = yield* rig()
      const roots = { roots: [{ uri: "file:///mine" }] }
      const client = yield* clientOf(bridge, "stream", { answers: { "roots/list": () => Effect.succeed(roots) } })
      yield* client.discover
      const process = yield* started
      yield* process.send({ id: "early", method: "roots/list" })
      expect((yield* process.next()).error).toBeDefined()
      yield* Effect.forkChild(client.request("tools/call", tool))
      yield* process.next("notifications/roots/list_changed")
      yield* process.send({ id: "again", method: "roots/list" })
      expect((yield* process.next()).result).toEqual(roots)
    }))

  test("a log that could be either of two clients' goes to neither", () =>
    run(function* () {
      const { bridge, started } = yield* rig()
      const heard: Array<unknown> = []
      const client = yield* clientOf(bridge, "http", {
        logLevel: "debug",
        onNotification: ({ params }) => Effect.sync(() => void heard.push(params?.data))
      })
      const calls = yield* Effect.forkChild(
        Effect.replicateEffect(client.request("tools/call", tool), 2, { concurrency: 2 })
      )
      const process = yield* started
      const ids = yield* Effect.replicateEffect(process.next("tools/call"), 2)
      yield* process.send({ method: "notifications/message", params: { level: "error", data: "whose?" } })
      for (const { id } of ids) yield* process.send({ id, result: {} })
      yield* Fiber.join(calls)
      expect(heard).toEqual([])
    }))

  test("callers with different names never share a process", () =>
    run(function* () {
      const { bridge, all } = yield* rig()
      for (const name of ["one", "two", "one"]) {
        const named = { ...bridge, http: () => bridge.http({ authenticate: () => Effect.succeed(name) }) }
        yield* (yield* clientOf(named, "http")).request("tools/list")
      }
      expect(all.map(({ heard }) => heard.filter(({ method }) => method === "tools/list").length)).toEqual([2, 1])
    }))

  test("a client that stops reading holds up a shared process only once", () =>
    run(function* () {
      const { bridge, started } = yield* rig()
      const stalled = yield* Deferred.make<void>()
      const stall = () => Effect.andThen(Deferred.succeed(stalled, undefined), Effect.never)
      const deaf: HttpEndpoint = {
        limits: bridge.limits,
        handle: (request, { reply }) => bridge.http().handle(request, { reply, stream: () => stall })
      }
      const client = yield* clientOf({ ...bridge, http: () => deaf }, "http")
      yield* Effect.forkChild(client.request("tools/call", tool, { onProgress: () => Effect.void }))
      const process = yield* started
      const { params } = yield* process.next("tools/call")
      for (const progress of [1, 2, 3]) {
        yield* process.send({
          method: "notifications/progress",
          params: { ...(params?._meta as JsonObject), progress }
        })
      }
      yield* Effect.andThen(Deferred.await(stalled), TestClock.adjust("5 seconds"))
      expect(yield* client.request("tools/list")).toMatchObject({ tools: [] })
    }))

  test("a host on a stream keeps its one process after it dismisses a question or cancels a call", () =>
    run(function* () {
      const { bridge, started, all } = yield* rig()
      const { client, seen } = yield* asked(bridge, "stream")
      const answers = { "elicitation/create": () => Effect.fail("dismissed") }
      const dismissed = yield* Effect.forkChild(client.request("tools/call", tool, { answers }))
      const process = yield* started
      yield* Effect.andThen(process.next("tools/call"), process.send(elicit("dismissed")))
      yield* Fiber.await(dismissed)
      const cancelled = yield* Effect.forkChild(client.request("tools/call", tool))
      yield* Effect.andThen(process.next("tools/call"), Fiber.interrupt(cancelled))
      yield* Effect.forkChild(client.request("tools/call", tool))
      yield* Effect.andThen(process.next("tools/call"), process.send(elicit("own")))
      expect([(yield* process.next()).id, seen, all.length]).toEqual(["own", ["own"], 1])
    }))
})

describe("a held call", () => {
  test("takes each requestState once, and a replay does not disturb it", () =>
    run(function* () {
      const { bridge, process, call, question } = yield* parked()
      const second = yield* Effect.forkChild(round(bridge, answering(question, accept("first"))))
      expect((yield* process.next()).result).toEqual(accept("first"))
      const replay = Effect.map(round(bridge, answering(question, accept("forged"))), ({ error }) => error?.code)
      expect(yield* replay).toBe(-32602)
      yield* process.send(elicit("two"))
      const next = yield* Fiber.join(second)
      expect(yield* replay).toBe(-32602)
      const last = yield* Effect.forkChild(round(bridge, answering(next, accept("second"))))
      expect((yield* process.next()).result).toEqual(accept("second"))
      yield* process.send({ id: call.id, result: { done: true } })
      expect((yield* Fiber.join(last)).result).toMatchObject({ done: true })
      expect(yield* replay).toBe(-32602)
      expect(process.heard.filter(({ method }) => method === "tools/call")).toHaveLength(1)
    }))

  test("asks again when the retry has no answer", () =>
    run(function* () {
      const { bridge, question } = yield* parked()
      const again = yield* round(bridge, { requestState: question.result?.requestState })
      expect(again.result?.inputRequests).toEqual(question.result?.inputRequests)
    }))

  test("is not run a second time for a retry that declares other capabilities", () =>
    run(function* () {
      const { bridge, question, all } = yield* parked()
      expect((yield* round(bridge, answering(question, accept("a")), {})).error?.code).toBe(-32602)
      expect(all.flatMap(({ heard }) => heard).filter(({ method }) => method === "tools/call")).toHaveLength(1)
    }))

  test("is cancelled when its client never comes back, and the next call gets its turn", () =>
    run(function* () {
      const { bridge, process, call, started } = yield* parked({ pool: 1, inputTimeout: "1 minute" })
      yield* TestClock.adjust("1 minute")
      expect((yield* process.next("notifications/cancelled")).params).toMatchObject({ requestId: call.id })
      const next = yield* Effect.forkChild(round(bridge))
      yield* finish(yield* started, { done: true })
      expect((yield* Fiber.join(next)).result).toMatchObject({ done: true })
    }))

  test("keeps a result that came while its client was away, and its answer stays from the server", () =>
    run(function* () {
      const { bridge, process, call, question } = yield* parked()
      yield* process.send({ id: call.id, result: { done: true } })
      expect((yield* process.next()).error?.message).toContain("has ended")
      expect((yield* round(bridge, answering(question, accept("late")))).result).toMatchObject({ done: true })
    }))

  test("past the limit is refused at once", () =>
    run(function* () {
      const { bridge } = yield* parked({ limits: { inFlight: 1 } })
      expect((yield* round(bridge)).error?.message).toBe("One more held call exceeds the inFlight limit of 1.")
    }))
})
