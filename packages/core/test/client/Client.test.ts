/** The client against scripted servers that misbehave after the verdict, on virtual time. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { VerdictStore } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { question, run, tool } from "../Pair.ts"
import { after, complete, connect, count, L, M, onHttp, onStream, openings, reply, session } from "./Scripted.ts"

const servers = ["legacy", "modern"].flatMap((era) => [
  { era, link: "stream", serve: () => onStream(era) },
  { era, link: "http", serve: () => onHttp(era) }
])

describe.each(servers)("$era, $link", ({ serve }) => {
  test("closing the client ends a call in flight, and its exchange", () =>
    run(function* () {
      const server = serve()
      const client = yield* connect(server)
      const call = yield* Effect.forkChild(client.request("tools/call", tool))
      yield* after(1, Effect.never)
      yield* client.close
      expect(yield* after(0, Fiber.join(call))).toMatchObject({ _tag: "OutcomeUnknown" })
      expect("held" in server ? server.held.size : 0).toBe(0)
    }))

  test("closing the client ends its notifications", () =>
    run(function* () {
      const client = yield* connect(serve())
      const notifications = yield* client.notifications
      yield* client.close
      expect(yield* after(0, Stream.runCollect(notifications))).toEqual([])
    }))

  test("params that are not JSON fail with a tagged error, and nothing is sent", () =>
    run(function* () {
      const server = serve()
      const client = yield* connect(server)
      const loop = { name: "tool", arguments: {} }
      loop.arguments = loop
      for (const sending of [client.request("tools/call", loop), client.notify("notifications/x", { n: 1n })]) {
        expect(yield* after(0, sending)).toMatchObject({ _tag: "RpcError", code: -32602 })
      }
      expect(count(server.sent, "tools/call") + count(server.sent, "notifications/x")).toBe(0)
    }))
})

describe("a stream on which a call takes 10 s to send", () => {
  const slow = (order: "delivers first" | "delivers last") => {
    const server = onStream("modern", ({ id, method }) =>
      method === "tools/call" ? [{ id, result: { ...complete, content: [] } }] : undefined
    )
    const wait = Effect.andThen(
      Effect.sleep(10_000),
      Effect.sync(() => void server.sent.push("waited"))
    )
    const open = () =>
      Effect.map(server.transport.open(), ({ send, incoming }) => ({
        incoming,
        send: (text: string) =>
          !text.includes("tools/call")
            ? send(text)
            : order === "delivers first"
              ? Effect.andThen(send(text), wait)
              : Effect.andThen(wait, send(text))
      }))
    return { ...server, transport: { ...server.transport, open } }
  }

  test("gives an answer that comes meanwhile at once, and lets the send finish", () =>
    run(function* () {
      const server = slow("delivers first")
      const client = yield* connect(server)
      expect(yield* after(1, client.request("tools/call", tool))).toMatchObject({ content: [] })
      yield* after(10, Effect.never)
      expect(server.sent).toEqual(["server/discover", "tools/call", "waited"])
    }))

  test("does not deliver a call that was given up meanwhile", () =>
    run(function* () {
      const server = slow("delivers last")
      const client = yield* connect(server)
      const call = yield* Effect.forkChild(client.request("tools/call", tool))
      yield* after(1, Effect.never)
      yield* Fiber.interrupt(call)
      yield* after(10, Effect.never)
      expect(server.sent).toEqual(["server/discover", "notifications/cancelled"])
    }))
})

test("a defect in a stream's send reaches the caller", () =>
  run(function* () {
    const server = onStream("modern", ({ method }) => {
      if (method === "tools/call") throw new Error("a bug in the transport")
    })
    const client = yield* connect(server)
    const call = Effect.catchDefect(client.request("tools/call", tool), Effect.succeed)
    expect(yield* after(1, call)).toMatchObject({ message: "a bug in the transport" })
  }))

test("a defect in the opening reaches the caller, and the client still closes", () =>
  run(function* () {
    const client = yield* connect(onStream("modern"), { capabilities: { experimental: { n: 1n } } })
    expect(yield* after(0, Effect.catchDefect(client.verdict, Effect.succeed))).toBeInstanceOf(TypeError)
    expect(yield* after(0, client.close)).toBeUndefined()
  }))

test("a handshake's last message is not sent once the client has closed", () =>
  run(function* () {
    const server = onStream("legacy")
    const open = () =>
      Effect.map(server.transport.open(), ({ send, incoming }) => ({
        incoming,
        send: (text: string) => (text.includes("initialized") ? Effect.delay(send(text), 5000) : send(text))
      }))
    const client = yield* connect({ transport: { ...server.transport, open } })
    yield* after(0, client.verdict)
    yield* client.close
    yield* after(5, Effect.never)
    expect(server.sent).toEqual(["server/discover", "initialize"])
  }))

test("a store that throws costs no call", () =>
  run(function* () {
    const throws = () => {
      throw new Error("a bug in the store")
    }
    const store = { get: throws, set: throws, remove: throws }
    const client = yield* Effect.provideService(connect(onStream("modern")), VerdictStore.VerdictStore, store)
    expect(yield* after(0, client.verdict)).toMatchObject({ version: M })
  }))

test("a call's clock is stopped while it waits for the store", () =>
  run(function* () {
    const store = { get: () => Effect.succeed(M), set: () => Effect.void, remove: () => Effect.sleep(10_000) }
    const server = onStream("modern", ({ id }) => [{ id, result: {} }])
    const client = yield* Effect.provideService(
      connect(server, { timeout: "1 second" }),
      VerdictStore.VerdictStore,
      store
    )
    expect(yield* after(10, client.request("tools/call", tool))).toEqual({})
  }))

test("a call's own callback can close the client", () =>
  run(function* () {
    const progress = { jsonrpc: "2.0", method: "notifications/progress", params: { progressToken: "progress-1" } }
    const body = Stream.concat(Stream.succeed(`data: ${JSON.stringify(progress)}\n\n`), Stream.never)
    const server = onHttp("legacy", (method) => (method === "tools/call" ? { ...reply(200), body } : undefined))
    const client = yield* connect(server)
    const call = client.request("tools/call", tool, { onProgress: () => client.close })
    expect(yield* after(1, call)).toMatchObject({ _tag: "OutcomeUnknown" })
    expect(server.sent).toContain("DELETE")
  }))

test("a legacy call that is interrupted just before closing is cancelled before its session ends", () =>
  run(function* () {
    const server = onHttp("legacy")
    const client = yield* connect(server)
    const call = yield* Effect.forkChild(client.request("tools/call", tool))
    yield* after(1, Effect.never)
    yield* Fiber.interrupt(call)
    yield* client.close
    expect(server.sent.slice(-2)).toEqual(["notifications/cancelled", "DELETE"])
  }))

test("a question is withdrawn when the process that asked it exits", () =>
  run(function* () {
    let withdrawn = false
    const server = onStream("legacy", ({ method }, exit) =>
      method === "tools/call" ? [{ id: "q", ...question }] : method === "ping" ? exit() : undefined
    )
    const asking = () => Effect.onInterrupt(Effect.never, () => Effect.sync(() => (withdrawn = true)))
    const client = yield* connect(server, { answers: { "elicitation/create": asking } })
    yield* after(1, client.request("tools/call", tool))
    yield* after(1, client.request("ping"))
    expect(withdrawn).toBe(true)
  }))

describe("listen", () => {
  const filter = { toolsListChanged: true }
  const acknowledged = (id: number) => ({
    method: "notifications/subscriptions/acknowledged",
    params: { _meta: { "io.modelcontextprotocol/subscriptionId": id } }
  })
  const listening = (replies: (id: number) => Array<object>) =>
    onStream("modern", ({ id, method }) => (method === "subscriptions/listen" ? replies(id) : undefined))

  test.for([
    ["cancels", (id) => ({ method: "notifications/cancelled", params: { requestId: id } })],
    ["ends", (id) => ({ id, result: complete })]
  ] as const)("subscribes again, ever more slowly, when the server %s each subscription", ([, end]) =>
    run(function* () {
      const server = listening((id) => [acknowledged(id), end(id)])
      const client = yield* connect(server)
      yield* client.listen(filter)
      yield* after(20, Effect.never)
      expect(count(server.sent, "subscriptions/listen")).toBe(7)
    })
  )

  test("fails at once when the server ends it with no acknowledgement", () =>
    run(function* () {
      const client = yield* connect(listening((id) => [{ id, result: complete }]))
      expect(yield* after(0, client.listen(filter))).toMatchObject({ _tag: "ProtocolViolation" })
    }))

  test("lets go of its exchange when the client closes", () =>
    run(function* () {
      const server = onHttp("modern")
      const client = yield* connect(server)
      const subscribing = yield* Effect.forkChild(client.listen(filter))
      yield* after(1, Effect.never)
      yield* client.close
      expect(yield* after(0, Fiber.join(subscribing))).toMatchObject({ _tag: "ConnectionFailed" })
      expect(server.held.size).toBe(0)
    }))

  test("backs off from a GET stream that is refused with Retry-After: 0", () =>
    run(function* () {
      const busy = (method) =>
        method === "GET" && count(server.sent, "GET") < 99 ? reply(503, undefined, { "retry-after": "0" }) : undefined
      const server = onHttp("legacy", busy)
      yield* after(4, (yield* connect(server)).listen(filter))
      expect(count(server.sent, "GET")).toBe(4)
    }))
})

describe("an error with a null id on a stream", () => {
  const refusal = { id: null, error: { code: -32600, message: "Request too large" } }

  test("fails the one call that it can belong to", () =>
    run(function* () {
      const server = onStream("modern", ({ id, method }) =>
        method === "tools/call" ? [refusal] : method === "tools/list" ? [{ id, result: complete }] : undefined
      )
      const client = yield* connect(server)
      const calls = [Effect.flip(client.request("tools/call", tool)), client.request("tools/list")]
      expect(yield* after(0, Effect.all(calls, { concurrency: 2 }))).toMatchObject([{ code: -32600 }, complete])
    }))

  test("fails no call when it may answer a notification", () =>
    run(function* () {
      const server = onStream("legacy", ({ id, method }) =>
        method === "tools/call" ? [refusal, { id, result: {} }] : undefined
      )
      expect(yield* after(0, (yield* connect(server)).request("tools/call", tool))).toEqual({})
    }))
})

describe("a guess that is wrong", () => {
  const exitsOnModern = () =>
    onStream("legacy", ({ id, method, params }, exit) =>
      method !== "tools/call" ? undefined : params._meta ? exit() : [{ id, result: {} }]
    )
  const storing = (version: string) => {
    const entry: { version?: string } = { version }
    const store: VerdictStore.VerdictStore = {
      get: () => Effect.succeed(entry.version),
      set: (_, next) => Effect.sync(() => void (entry.version = next)),
      remove: () => Effect.sync(() => void (entry.version = undefined))
    }
    return { entry, provide: Effect.provideService(VerdictStore.VerdictStore, store) }
  }

  test("is found out though a notification went first", () =>
    run(function* () {
      const server = onStream("legacy", ({ params }) => (params?._meta ? [] : undefined))
      const client = yield* connect(server, { opening: "lazy" })
      yield* client.notify("notifications/x")
      expect(yield* after(7, client.request("tools/call", tool))).toMatchObject({ _tag: "OutcomeUnknown" })
    }))

  test("is not made again after it has killed the server", () =>
    run(function* () {
      const client = yield* connect(exitsOnModern(), { opening: "lazy" })
      expect(yield* after(0, client.request("tools/call", tool))).toMatchObject({ _tag: "OutcomeUnknown" })
      expect(yield* after(0, client.request("tools/call", tool))).toEqual({})
    }))

  test("leaves the store with the call that it cost, since there may be no other", () =>
    run(function* () {
      const { entry, provide } = storing(M)
      yield* after(0, (yield* provide(connect(exitsOnModern()))).request("tools/call", tool))
      expect(entry).toEqual({})
    }))

  test("leads to the probe when a server that was legacy no longer finds initialize", () =>
    run(function* () {
      const { entry, provide } = storing(L)
      const gone = reply(404, { error: { code: -32601, message: "Method not found" } })
      const server = onHttp("modern", (method) => (method === "initialize" ? gone : undefined))
      expect(yield* after(0, (yield* provide(connect(server))).verdict)).toMatchObject({ version: M })
      expect(entry).toEqual({ version: M })
    }))

  test("leaves the store when the handshake that it led to fails", () =>
    run(function* () {
      const { entry, provide } = storing(L)
      const client = yield* provide(connect(onStream("modern"), { deadline: "1 second" }))
      expect(yield* after(1, client.verdict)).toMatchObject({ _tag: "TimedOut" })
      expect(entry).toEqual({})
    }))

  test.for([
    [-32603, "Internal error"],
    [0, 'method "tools/call" is invalid during session initialization']
  ])("is named when a pinned client's first call gets error %d", ([code, message]) =>
    run(function* () {
      const server = onStream("legacy", ({ id }) => [{ id, error: { code, message } }])
      const error = yield* after(0, (yield* connect(server, { mode: M })).request("tools/call", tool))
      expect(error.message).toMatch(/pinned to 2026-07-28/)
    })
  )

  test("is not blamed for a timeout once a probe has borne it out", () =>
    run(function* () {
      const client = yield* connect(onStream("modern"), { opening: "lazy", timeout: "5 seconds" })
      expect((yield* after(5, client.request("tools/call", tool))).message).toMatch(/may have run\.$/)
    }))

  test("is not blamed for a timeout once the server has answered anything", () =>
    run(function* () {
      const replies = [reply(429, undefined, { "retry-after": "1" })]
      const server = onHttp("modern", () => replies.shift())
      const client = yield* connect(server, { opening: "lazy", timeout: "5 seconds" })
      expect((yield* after(5, client.request("tools/call", tool))).message).toMatch(/may have run\.$/)
    }))
})

test("a session id that a server quotes in an error's data does not reach the caller", () =>
  run(function* () {
    const failed = reply(200, { error: { code: 7, message: `No ${session}`, data: { session } } })
    const server = onHttp("legacy", (method) => (method === "tools/call" ? failed : undefined))
    const { message, data } = yield* after(0, (yield* connect(server)).request("tools/call", tool))
    expect([message, data]).toEqual(["No [session]", { session: "[session]" }])
  }))

test("a call to a server that starts slowly is answered before the server is restarted", () =>
  run(function* () {
    const clock = yield* TestClock.testClockWith(Effect.succeed)
    const server = onStream("modern", ({ id, method }) =>
      method === "initialize"
        ? [{ id, ...openings.legacy.initialize }]
        : method === "tools/call"
          ? [{ id, result: complete }]
          : undefined
    )
    const open = Effect.fnUntraced(function* () {
      const { send, incoming } = yield* server.transport.open()
      const scope = yield* Effect.scope
      const ready = clock.currentTimeMillisUnsafe() + 8000
      const later = (text: string) =>
        Effect.delay(send(text), ready + (text.includes("tools/call") ? 1000 : 0) - clock.currentTimeMillisUnsafe())
      return { incoming, send: (text: string) => Effect.asVoid(Effect.forkIn(later(text), scope)) }
    })
    const client = yield* connect({ transport: { ...server.transport, open } }, { opening: "lazy" })
    expect(yield* after(10, client.request("tools/call", tool))).toEqual(complete)
    expect(yield* after(10, client.verdict)).toMatchObject({ version: M, assumed: false })
  }))

test("a call keeps its own error when the check that it prompted cannot be made", () =>
  run(function* () {
    const invalid = reply(400, { error: { code: -32602, message: "No such city" } })
    const server = onHttp("modern", (method) => (method === "tools/call" ? invalid : reply(503)))
    const client = yield* connect(server, { opening: "lazy" })
    expect(yield* after(5, client.request("tools/call", tool))).toMatchObject({ _tag: "RpcError", code: -32602 })
  }))
