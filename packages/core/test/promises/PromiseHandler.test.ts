import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { Mcp, MessagePortTransport, RpcError, Server } from "mcp-negotiate"
import { VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as PromiseHandler from "../../src/promises/PromiseHandler.ts"
import { info, postModern, question, tool } from "../Pair.ts"

const clientOf = async (handler: Mcp.Handler) => {
  const server = Mcp.server({
    info: { name: "test", version: "1" },
    handlers: { run: handler },
    layer: Logger.layer([])
  })
  const { port1, port2 } = new MessageChannel()
  void server.serve(MessagePortTransport.make(port1))
  const client = await Mcp.connect(MessagePortTransport.make(port2), { layer: Layer.empty })
  onTestFinished(async () => {
    await client.close()
    await server.close()
  })
  return client
}

const copies: Record<string, (context: Mcp.Context) => Mcp.Context> = {
  spread: (context) => ({ ...context }),
  inherited: (context) => Object.create(context),
  proxied: (context) => new Proxy(context, {})
}

/** The reply to one modern call on HTTP, and the virtual time at which it came. */
const posted = (handler: Mcp.Handler) =>
  Effect.gen(function* () {
    const server = yield* Server.make({ info, handlers: { "tools/call": PromiseHandler.make(handler) } })
    const { json } = yield* postModern(server.http(), "tools/call", tool)
    return { ...json, atMs: yield* Clock.currentTimeMillis }
  }).pipe(Effect.scoped, VirtualTime.run, Effect.runPromise)

describe("a handler's context", () => {
  it("has headers of its own on HTTP, which are not enumerable, and none on a stream", async () => {
    const shape: Mcp.Handler = (_, context) => ({
      has: "headers" in context,
      own: Object.getOwnPropertyDescriptor(context, "headers")
    })
    const { result } = await posted(shape)
    expect(result.own).toMatchObject({ enumerable: false, value: { "mcp-name": "tool" } })
    expect(await (await clientOf(shape)).request("run")).toMatchObject({ has: false })
  })

  it.for(Object.keys(copies))("keeps its signal and its functions when it is %s", async (how) => {
    let stopped!: (reason: unknown) => void
    const reason = new Promise((resolve) => (stopped = resolve))
    const client = await clientOf(async (_, context) => {
      const { signal, progress, method } = copies[how]!(context)
      signal.addEventListener("abort", () => stopped(signal.reason))
      await progress({ progress: 1, message: method })
      return new Promise((resolve) => signal.addEventListener("abort", () => resolve({})))
    })
    const stop = new AbortController()
    const call = client.request("run", {}, { signal: stop.signal, onProgress: ({ message }) => stop.abort(message) })
    await expect(call).rejects.toBe("run")
    expect(await reason).toMatchObject({ name: "AbortError" })
  })

  it("makes no signal for a handler that asks for none", async () => {
    const made = vi.spyOn(globalThis, "AbortController")
    onTestFinished(() => made.mockRestore())
    let before = 0
    const client = await clientOf(async () => ({ made: made.mock.calls.length - before }))
    before = made.mock.calls.length
    expect(await client.request("run")).toMatchObject({ made: 0 })
  })
})

describe("a handler", () => {
  const refusal = new RpcError({ code: 7, message: "No." })

  it("that stops to ask and never unwinds holds up its questions for 2 seconds", async () => {
    const reply = await posted((_, { ask }) => ask({ question }).catch(() => new Promise<never>(() => {})))
    expect(reply).toMatchObject({ result: { resultType: "input_required" }, atMs: 2000 })
  })

  it("may throw at once", async () => {
    const client = await clientOf(() => {
      throw refusal
    })
    await expect(client.request("run")).rejects.toMatchObject({ code: 7 })
  })

  it("may return a promise of another library", async () => {
    const client = await clientOf(({ fails }) => {
      const promise = fails === true ? Promise.reject(refusal) : Promise.resolve({ ran: true })
      // oxlint-disable-next-line unicorn/no-thenable
      return { then: promise.then.bind(promise) }
    })
    expect(await client.request("run")).toMatchObject({ ran: true })
    await expect(client.request("run", { fails: true })).rejects.toMatchObject({ code: 7 })
  })
})
