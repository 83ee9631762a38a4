import { hasSubscribers } from "node:diagnostics_channel"
import { once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Stream from "effect/Stream"
import { HttpTransport } from "mcp-negotiate"
import { afterAll, afterEach, beforeEach, expect, it, vi } from "vitest"

interface Dispatcher {
  readonly constructor: new (options: object) => Dispatcher
  dispatch(options: object, handler: object): boolean
}

// Node makes its global dispatcher when a part of `fetch` is first used.
new Headers().has("accept")
const slot = Symbol.for("undici.globalDispatcher.1")
const globals = globalThis as unknown as { [slot]: Dispatcher }
const [usual, nodeFetch] = [globals[slot], fetch]
const impatient = () => new usual.constructor({ headersTimeout: 1, bodyTimeout: 1 })
const withBodyTimeout = new usual.constructor({ bodyTimeout: 1 })

const server = createServer().listen(0, "127.0.0.1")
await once(server, "listening")
const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`

beforeEach(() => void (globals[slot] = impatient()))
afterEach(() => void vi.unstubAllGlobals())
afterAll(() => {
  globals[slot] = usual
  server.close().closeAllConnections()
})

const nextResponse = async () => ((await once(server, "request")) as [IncomingMessage, ServerResponse])[1]

const read = (method: "GET" | "POST" = "POST", init: object = {}) =>
  HttpTransport.make(`${origin}/mcp?key=1`)
    .exchange({ method, headers: {} })
    .pipe(
      Effect.flatMap(({ body }) => (typeof body === "string" ? Effect.succeed(body) : Stream.mkString(body))),
      Effect.provideService(FetchHttpClient.RequestInit, init),
      Effect.scoped,
      Effect.catch(({ message }) => Effect.succeed(message)),
      Effect.runPromise
    )

/** Each waits until a request that began later has run into the timeout. */
const pastHeadersTimeout = () =>
  expect(nodeFetch(`${origin}/other`)).rejects.toMatchObject({ cause: { code: "UND_ERR_HEADERS_TIMEOUT" } })
const pastBodyTimeout = async () => {
  const reply = nodeFetch(`${origin}/other`, { dispatcher: withBodyTimeout } as RequestInit)
  ;(await nextResponse()).flushHeaders()
  await expect((await reply).text()).rejects.toMatchObject({ cause: { code: "UND_ERR_BODY_TIMEOUT" } })
}

it.for(["POST", "GET"] as const)("a %s outlasts the timeouts that end the program's other requests", async (method) => {
  const text = read(method)
  const response = await nextResponse()
  await pastHeadersTimeout()
  response.write("slow ")
  await pastBodyTimeout()
  response.end("reply")
  expect(await text).toBe("slow reply")
  expect(hasSubscribers("undici:request:create")).toBe(false)
})

it("an exchange is not cut short because another to the same URL has ended", async () => {
  let release = () => {}
  const released = new Promise<void>((resolve) => (release = resolve))
  const held = vi.fn(nodeFetch).mockImplementationOnce((url, init) => released.then(() => nodeFetch(url, init)))
  vi.stubGlobal("fetch", held)
  const [slow, quick] = [read(), read()]
  ;(await nextResponse()).end("quick")
  expect(await quick).toBe("quick")
  release()
  const response = await nextResponse()
  await pastHeadersTimeout()
  response.end("slow")
  expect(await slow).toBe("slow")
})

const ways: Record<string, (dispatcher: Dispatcher) => object | void> = {
  "the global one": (dispatcher) => void (globals[slot] = dispatcher),
  "in a RequestInit": (dispatcher) => ({ dispatcher }),
  "the default of a replaced fetch": (dispatcher) =>
    void vi.stubGlobal("fetch", (url: URL, init: object) => nodeFetch(url, { dispatcher, ...init } as RequestInit))
}

it.for(Object.entries(ways))("a program's dispatcher that is %s carries a slow exchange", async ([, set]) => {
  const dispatcher = impatient()
  const dispatch = vi.spyOn(dispatcher, "dispatch")
  const text = read("POST", set(dispatcher) ?? {})
  const response = await nextResponse()
  expect(dispatch).toHaveBeenCalledOnce()
  await pastHeadersTimeout()
  response.end("reply")
  expect(await text).toBe("reply")
})
