import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { Client, defaultLimits, type JsonObject, Mcp, Sdk, Transport } from "mcp-negotiate"
import { TransportContract, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it, onTestFinished, vi } from "vitest"

interface Message {
  readonly id?: number
  readonly method?: string
  readonly params?: JsonObject
}

const signalled = <A = void>() => {
  let resolve!: (value: A) => void
  return { promise: new Promise<A>((done) => (resolve = done)), resolve }
}
const never = () => new Promise<never>(() => {})
const untilAborted = (signal: AbortSignal) => new Promise<never>((_, fail) => signal.addEventListener("abort", fail))
const fails = (message: string) => () => Promise.reject(new Error(message))

/** One end of a linked pair. It delivers inside `send`, and what came early inside `start`. */
class End implements Sdk.Channel {
  onmessage?: (message: unknown) => void
  onclose?: () => void
  onerror?: (error: Error) => void
  other!: End
  early: Array<unknown> | undefined = []
  sent: Array<Message> = []
  closes = 0

  async start() {
    for (const message of this.early ?? []) this.onmessage?.(message)
    this.early = undefined
  }
  async send(message: unknown) {
    this.sent.push(message as Message)
    if (this.other.early) this.other.early.push(message)
    else this.other.onmessage?.(message)
  }
  async close() {
    this.closes++
    this.onclose?.()
    this.other.onclose?.()
  }
}

const pair = () => {
  const [near, far] = [new End(), new End()]
  near.other = far
  far.other = near
  return [near, far] as const
}

const logged = () => {
  const lines: Array<string> = []
  return { lines, layer: Logger.layer([Logger.make(({ message }) => void lines.push(String(message)))]) }
}

const said = (text: string) => ({ content: [{ type: "text" as const, text }] })
const call = (client: Mcp.Client, name = "echo") => client.request("tools/call", { name })

/** A server, and a factory of ends that lead to it. */
const rig = (handler: Mcp.Handler = () => said("done"), bend: (near: End) => unknown = () => {}) => {
  const { lines, layer } = logged()
  const handlers = { "tools/list": () => ({ tools: [] }), "tools/call": handler }
  const server = Mcp.server({ info: { name: "test", version: "1" }, handlers, layer, grace: 0 })
  onTestFinished(server.close)
  const ends: Array<End> = []
  const served: Array<Promise<void>> = []
  const create = () => {
    const [near, far] = pair()
    ends.push(near)
    bend(near)
    served.push(server.serve(Sdk.channel(() => far)))
    return near
  }
  const connect = async (options: Mcp.ClientOptions = {}, transport = Sdk.channel(create)) => {
    const client = await Mcp.connect(transport, { layer, ...options })
    onTestFinished(client.close)
    return client
  }
  return { server, ends, served, create, connect, lines }
}

/** Has `send` run something else for the messages of one method. */
const intercept = (method: string, run: (message: Message, send: () => Promise<void>, near: End) => unknown) => {
  return (near: End) => {
    const send = near.send.bind(near)
    near.send = async (message) => {
      if ((message as Message).method !== method) return send(message)
      await run(message as Message, () => send(message), near)
    }
  }
}

const stub = (members: Partial<Sdk.Channel> = {}) => ({
  start: vi.fn(async () => {}),
  send: vi.fn(async () => {}),
  close: vi.fn(async () => {}),
  ...members
})

describe.each(["modern", "legacy"] as const)("a %s client and a server, both on Sdk.channel", (mode) => {
  it("carry a call with its progress, and close each end once", async () => {
    const { connect, ends, served, lines } = rig(async (_, context) => {
      for (const progress of [1, 2, 3]) await context.progress({ progress })
      return said("done")
    })
    const client = await connect({ mode })
    const seen: Array<unknown> = []
    const onProgress = ({ progress }: JsonObject) => seen.push(progress)
    expect(await client.request("tools/call", { name: "echo" }, { onProgress })).toMatchObject(said("done"))
    expect(seen).toEqual([1, 2, 3])
    expect(await client.verdict()).toMatchObject({ era: mode, transport: "channel" })
    await client.close()
    await served[0]
    expect([ends[0]!.closes, ends[0]!.other.closes, lines]).toEqual([1, 1, []])
  })

  it("fail a call when the transport closes, abort its handler, and reconnect for the next", async () => {
    const [started, aborted] = [signalled(), signalled()]
    const handler = vi.fn<Mcp.Handler>(({ name }, { signal }) => {
      if (name === "echo") return said("done")
      started.resolve()
      return untilAborted(signal).finally(aborted.resolve)
    })
    const { connect, ends, served, lines } = rig(handler)
    const client = await connect({ mode })
    const waiting = call(client, "wait").catch((error: unknown) => error)
    await started.promise
    await ends[0]!.other.close()
    expect(await waiting).toMatchObject({ _tag: "OutcomeUnknown" })
    await Promise.all([aborted.promise, served[0]])
    expect(await call(client)).toMatchObject(said("done"))
    expect([handler.mock.calls.length, ends.map(({ closes }) => closes), lines]).toEqual([2, [1, 0], []])
  })

  it("never send a request again after its send has rejected", async () => {
    const bend = intercept("tools/call", (_, send) => send().then(fails("no receipt")))
    const { connect, ends } = rig((_, { signal }) => untilAborted(signal), bend)
    await expect(call(await connect({ mode }))).rejects.toMatchObject({
      _tag: "OutcomeUnknown",
      message: expect.stringContaining("no receipt")
    })
    expect(ends.flatMap(({ sent }) => sent).filter(({ method }) => method === "tools/call")).toHaveLength(1)
  })

  it("tell the transport the version before the first call", async () => {
    const told: Array<unknown> = []
    const { connect } = rig(undefined, (near) =>
      Object.assign(near, { setProtocolVersion: (version: string) => told.push([version, near.sent.length]) })
    )
    const client = await connect({ mode })
    await call(client)
    expect(told).toEqual([[(await client.verdict()).version, 1]])
  })
})

describe("opening", () => {
  it("waits for an async factory", async () => {
    const { connect, create } = rig()
    const transport = Sdk.channel(async () => create())
    expect(await call(await connect({}, transport))).toMatchObject(said("done"))
  })

  it.for<[string, () => unknown, string]>([
    ["throws", () => JSON.parse("{"), "could not be made"],
    ["rejects", fails("no\x1b[2J broker"), String.raw`no\u001b[2J broker`],
    ["rejects with no error", () => Promise.reject(Object.create(null)), "an object with no message"],
    ["returns nothing", () => {}, "start, send and close"]
  ])("fails with the reason when the factory %s", async ([, create, reason]) => {
    const transport = Sdk.channel(create as () => End)
    await expect(Mcp.connect(transport)).rejects.toMatchObject({
      _tag: "ConnectionFailed",
      message: expect.stringContaining(reason)
    })
    await expect(rig().server.serve(transport)).rejects.toMatchObject({ kind: "unreachable" })
  })

  it("closes a transport whose start fails, and names that failure though onclose came first", async () => {
    const { connect, ends } = rig(
      undefined,
      (near) => (near.start = async () => (near.onclose?.(), fails("refused")()))
    )
    await expect(connect()).rejects.toThrow(/did not start: "refused"/)
    expect(ends).toMatchObject([{ closes: 1, sent: [] }])
  })

  it("gives up a start that hangs at the client's deadline, and closes the transport", async () => {
    const transport = stub({ start: never })
    const connecting = Effect.flatMap(Client.make({}), (client) => Effect.flip(client.verdict)).pipe(
      Effect.provideService(Transport, Sdk.channel(transport)),
      Effect.scoped,
      Effect.forkChild,
      Effect.tap(TestClock.adjust("1 hour")),
      Effect.flatMap(Fiber.join),
      Effect.provide(TestClock.layer())
    )
    expect(await Effect.runPromise(connecting)).toMatchObject({ _tag: "TimedOut" })
    expect(transport.close).toHaveBeenCalledOnce()
  })

  it("ends serving when the transport closes during a start that never settles", async () => {
    const transport: Sdk.Channel = stub({ start: () => (transport.onclose?.(), never()) })
    await rig().server.serve(Sdk.channel(transport))
  })

  it("closes, unstarted, a transport that comes after the wait was given up", async () => {
    const [asked, made, closed] = [signalled(), signalled<Sdk.Channel>(), signalled()]
    const cancel = new AbortController()
    const connecting = Mcp.connect(
      Sdk.channel(() => (asked.resolve(), made.promise)),
      { signal: cancel.signal }
    )
    await asked.promise
    cancel.abort()
    await expect(connecting).rejects.toThrow(/abort/)
    const transport = stub({ close: async () => closed.resolve() })
    made.resolve(transport)
    await closed.promise
    expect(transport.start).not.toHaveBeenCalled()
  })

  it("refuses a transport that the factory returns again, and says how it ended", async () => {
    const transport = stub({ send: fails("line down") })
    await expect(Mcp.connect(Sdk.channel(() => transport))).rejects.toThrow(/needs a new transport.*line down/)
    expect(transport.start).toHaveBeenCalledOnce()
    expect(transport.close).toHaveBeenCalledOnce()
  })

  it("leaves a transport to the client that has it", async () => {
    const { connect, create } = rig()
    const transport = Sdk.channel(create())
    const client = await connect({}, transport)
    await expect(Mcp.connect(transport)).rejects.toThrow(/still in use/)
    expect(await call(client)).toMatchObject(said("done"))
  })

  it("does not reconnect when given the transport itself", async () => {
    const { connect, create, served } = rig()
    const near = create()
    const client = await connect({}, Sdk.channel(near))
    await near.other.close()
    await served[0]
    await expect(call(client)).rejects.toThrow(/cannot be opened again/)
  })
})

describe("closing", () => {
  it("logs a close that throws", async () => {
    const { connect, lines } = rig(undefined, (near) => (near.close = fails("stuck")))
    await (await connect()).close()
    expect(lines).toEqual([`The transport's close failed: "stuck"`])
  })

  it("stops waiting for a close that hangs, even in an interrupted fiber", async () => {
    const { lines, layer } = logged()
    const held = Effect.scoped(Effect.andThen(Sdk.channel(stub({ close: never })).open(defaultLimits), Effect.never))
    const program = Effect.gen(function* () {
      const fiber = yield* Effect.forkChild(held)
      yield* Effect.yieldNow
      yield* Effect.forkChild(Fiber.interrupt(fiber), { startImmediately: true })
      yield* TestClock.adjust("4 seconds")
      expect(fiber.pollUnsafe()).toBeUndefined()
      yield* TestClock.adjust("1 second")
      yield* Fiber.await(fiber)
    })
    await Effect.runPromise(Effect.provide(program, [layer, TestClock.layer()]))
    expect(lines).toEqual(["The transport's close did not finish in 5 s."])
  })

  it("releases a send that hangs", async () => {
    const bend = intercept("notifications/slow", (_, __, near) => (void near.other.close(), never()))
    const client = await rig(undefined, bend).connect()
    await expect(client.notify("notifications/slow")).rejects.toThrow(/the transport closed/)
  })
})

describe("callbacks", () => {
  it("logs the first ten errors, escaped, and keeps the connection", async () => {
    const { connect, ends, lines } = rig()
    const client = await connect()
    for (let count = 0; count < 50; count++) ends[0]!.onerror?.(new Error("bad\n\u202eline"))
    await call(client)
    expect(ends).toHaveLength(1)
    expect(lines).toHaveLength(10)
    expect(lines[0]).toBe(String.raw`The transport reported an error: "bad\n\u202eline"`)
  })

  it("keeps the session's id out of the log and out of errors", async () => {
    const { connect, ends, lines } = rig(undefined, intercept("tools/call", fails("no session 6f1c9a7e")))
    const client = await connect()
    Object.assign(ends[0]!, { sessionId: "6f1c9a7e" }).onerror?.(new Error("6f1c9a7e expired"))
    await expect(call(client)).rejects.toThrow("no session [session]")
    expect(lines).toEqual([`The transport reported an error: "[session] expired"`])
  })

  it("still calls those that were set, and outlives their failures", async () => {
    const theirs = {
      onmessage: vi.fn((message: unknown) => delete (message as { result?: unknown }).result),
      onerror: vi.fn(fails("mine")),
      onclose: vi.fn(() => JSON.parse("{") as void)
    }
    const { connect, ends, lines } = rig(undefined, (near) => Object.assign(near, theirs))
    const client = await connect()
    ends[0]!.onerror?.(new Error("noise"))
    expect(await call(client)).toMatchObject(said("done"))
    await ends[0]!.other.close()
    await client.close()
    expect(Object.values(theirs).map(({ mock }) => mock.calls.length)).toEqual([2, 1, 1])
    expect(lines.join()).toMatch(/onerror failed: "mine".*onclose failed/)
  })
})

describe("messages", () => {
  const cyclic: Record<string, unknown> = {}
  cyclic.self = cyclic

  it.for<[string, unknown, string]>([
    ["holds a bigint", { count: 1n }, "ProtocolViolation"],
    ["holds a cycle", cyclic, "ProtocolViolation"],
    ["is too large", said("x".repeat(5000)), "LimitExceeded"],
    ["nests too deeply", { deep: JSON.parse("[".repeat(300) + "]".repeat(300)) as unknown }, "LimitExceeded"]
  ])("fails only the call whose result %s", async ([, result, _tag]) => {
    const bend = intercept("tools/call", ({ id, params }, send, near) =>
      params?.name === "odd" ? near.onmessage?.({ jsonrpc: "2.0", id, result }) : send()
    )
    const { connect, ends } = rig(undefined, bend)
    const client = await connect({ limits: { messageBytes: 4096 } })
    await expect(call(client, "odd")).rejects.toMatchObject({ _tag })
    expect(await call(client)).toMatchObject(said("done"))
    expect(ends).toHaveLength(1)
  })

  it("skips what is no message", async () => {
    const { connect, ends } = rig()
    const client = await connect()
    for (const junk of [undefined, null, "text", 1n, cyclic, () => {}]) ends[0]!.onmessage?.(junk)
    expect(await call(client)).toMatchObject(said("done"))
  })

  it("has a server refuse a request that is not JSON", async () => {
    const answer = signalled<unknown>()
    const transport: Sdk.Channel = stub({
      start: async () => transport.onmessage?.({ jsonrpc: "2.0", id: 7, method: "ping", params: cyclic }),
      send: async (message) => answer.resolve(message)
    })
    void rig().server.serve(Sdk.channel(transport))
    expect(await answer.promise).toMatchObject({ id: 7, error: { code: -32600 } })
  })

  it("closes a transport that floods a reader who has stalled", async () => {
    const closed = signalled()
    const transport: Sdk.Channel = stub({ close: async () => closed.resolve() })
    const program = Effect.gen(function* () {
      const { incoming } = yield* Sdk.channel(transport).open({ ...defaultLimits, messageBytes: 1024 })
      for (let count = 0; count < 100_000; count++) transport.onmessage?.({ jsonrpc: "2.0", method: "flood" })
      yield* Effect.promise(() => closed.promise)
      let held = 0
      const { message } = yield* Effect.flip(Stream.runForEach(incoming, () => Effect.sync(() => held++)))
      expect(message).toMatch(/more than had been read/)
      expect(held).toBeLessThan(25_000)
    })
    await Effect.runPromise(Effect.scoped(program))
  })

  it("lets nothing overtake a notification whose send is slow", async () => {
    const [entered, gate] = [signalled(), signalled()]
    const bend = intercept("notifications/slow", (_, send) => (entered.resolve(), gate.promise.then(send)))
    const { connect, ends } = rig(undefined, bend)
    const client = await connect()
    const both = [client.notify("notifications/slow"), entered.promise.then(() => call(client))]
    await call(await rig().connect())
    gate.resolve()
    await Promise.all(both)
    expect(ends[0]!.sent.slice(1).map(({ method }) => method)).toEqual(["notifications/slow", "tools/call"])
  })

  it("does not hold other calls behind a request whose send lasts until its response", async () => {
    const bend = intercept("tools/call", ({ params }, send) => (params?.name === "wait" ? never() : send()))
    const client = await rig(undefined, bend).connect()
    call(client, "wait").catch(() => {})
    expect(await call(client)).toMatchObject(said("done"))
  })

  it("keeps the whole contract of our own streams", async () => {
    const connect = Effect.fnUntraced(function* (host: typeof TransportContract.farEnd) {
      const scope = yield* Effect.scope
      const serve = (far: End) => Effect.scoped(Effect.flatMap(Sdk.channel(far).open(defaultLimits), host.accept))
      const run = Effect.runForkWith(yield* Effect.context())
      return Sdk.channel(() => {
        const [near, far] = pair()
        Fiber.runIn(run(serve(far)), scope)
        return near
      })
    })
    expect(await Effect.runPromise(VirtualTime.run(TransportContract.check(connect)))).toHaveLength(8)
  })
})
