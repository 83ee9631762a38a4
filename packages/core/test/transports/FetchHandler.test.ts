import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { defaultLimits, FetchHandler, type HttpEndpoint, type IncomingRequest } from "mcp-negotiate"
import { describe, expect, it } from "vitest"

const handlerOf = (handle: HttpEndpoint["handle"]) =>
  Effect.runSync(
    Effect.provide(FetchHandler.make({ limits: { ...defaultLimits, messageBytes: 10_000 }, handle }), Logger.layer([]))
  )
const request = (init?: object) => new Request("http://server.test:81/mcp?a=1", { method: "POST", ...init })
const turns = async (count: number) => {
  for (let turn = 0; turn < count; turn++) await new Promise((resolve) => setImmediate(resolve))
}

describe("the fetch handler", () => {
  const recording = () => {
    const seen: Array<IncomingRequest> = []
    return { seen, handler: handlerOf((it, { reply }) => Effect.sync(() => (seen.push(it), reply(204, {}, "")))) }
  }

  it("passes on the path, the host and the body", async () => {
    const { seen, handler } = recording()
    expect((await handler(request({ body: "é" }))).status).toBe(204)
    expect(seen).toMatchObject([{ method: "POST", url: "/mcp?a=1", headers: { host: "server.test:81" }, body: "é" }])
  })

  it("stops reading an endless body at the limit", async () => {
    const { seen, handler } = recording()
    let pulls = 0
    const body = new ReadableStream({ pull: (controller) => (pulls++, controller.enqueue(new Uint8Array(1000))) })
    await handler(request({ body, duplex: "half" }))
    expect(seen[0]!.body).toMatchObject({ _tag: "Oversized" })
    expect(pulls).toBeLessThan(15)
  })

  it("runs nothing for a body that breaks off", async () => {
    const { seen, handler } = recording()
    const body = new ReadableStream({ pull: (controller) => controller.error(new Error("gone")) })
    expect((await handler(request({ body, duplex: "half" }))).status).toBe(400)
    expect(seen).toEqual([])
  })

  it("answers 500 when the endpoint dies", async () => {
    expect((await handlerOf(() => Effect.die("bug"))(request())).status).toBe(500)
  })

  it("holds the writer while nobody reads, then delivers everything", async () => {
    let written = 0
    const response = await handlerOf((_, { stream }) => {
      const write = stream(200, {})
      return Effect.forEach(Array(100), () => Effect.map(write("x".repeat(10_000)), () => written++), { discard: true })
    })(request())
    await turns(20)
    expect(written).toBeLessThan(10)
    expect(await response.text()).toHaveLength(1_000_000)
  })

  it.for(["the request is aborted", "the body is cancelled"])("interrupts the endpoint when %s", async (how) => {
    const interrupted = Deferred.makeUnsafe<string>()
    const controller = new AbortController()
    const sent = request({ signal: controller.signal })
    const response = await handlerOf((_, { stream }) =>
      Effect.andThen(stream(200, {})("x"), Effect.never).pipe(
        Effect.onInterrupt(() => Deferred.succeed(interrupted, how))
      )
    )(sent)
    if (how.includes("aborted")) controller.abort()
    else await response.body!.cancel()
    expect(await Effect.runPromise(Deferred.await(interrupted))).toBe(how)
  })
})
