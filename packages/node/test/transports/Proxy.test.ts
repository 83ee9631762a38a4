import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { connect, defaultLimits, type TransportError } from "mcp-negotiate"
import { NodeHttpTransport, NodeWebSocketTransport } from "mcp-negotiate/node"
import { once } from "node:events"
import * as Net from "node:net"
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest"
import { freePort } from "../../../../test/FreePort.mjs"
import * as NodeExchange from "../../src/transports/NodeExchange.ts"
import * as Proxy from "../../src/transports/Proxy.ts"
import { userAgent } from "../../src/Version.ts"
import { listen, post, proxyTo, proxyVariables, run, serve } from "./Web.ts"

const set = (variables: Record<string, string>) => Object.entries(variables).forEach((entry) => vi.stubEnv(...entry))
const both = (value: string) => set({ HTTP_PROXY: value, HTTPS_PROXY: value })
const basic = (account: string) => `Basic ${Buffer.from(account).toString("base64")}`
const reach = (url: string): Effect.Effect<unknown, TransportError> => {
  const options = { proxy: "env", headers: { authorization: "Bearer token" } } as const
  return url.startsWith("ws")
    ? Effect.scoped(NodeWebSocketTransport.make(url, options).open(defaultLimits))
    : post(NodeHttpTransport.make(url, options))
}

beforeEach(() => proxyVariables.forEach((name) => vi.stubEnv(name, undefined)))
afterEach(() => void vi.unstubAllEnvs().useRealTimers())

describe("the environment", () => {
  const proxyFor = (url = "https://mcp.corp.invalid/") => Proxy.forUrl(new URL(url))

  it.each([
    ["proxy.invalid:3128", "http://proxy.invalid:3128", undefined],
    [" HTTP://proxy.invalid:3128/ ", "http://proxy.invalid:3128", undefined],
    ["https://[::1]:3128", "https://[::1]:3128", undefined],
    ["me@proxy.invalid", "http://proxy.invalid", "me:"],
    ["http://corp%5Cme:p%40ss%C3%A9@proxy.invalid", "http://proxy.invalid", "corp\\me:p@ssé"],
    ["http://me:12#3/?@100%@proxy.invalid", "http://proxy.invalid", "me:12#3/?@100%"]
  ])("may name a proxy as %j", async (value, origin, account) => {
    set({ HTTPS_PROXY: value })
    expect(await proxyFor()).toEqual({ origin, variable: "HTTPS_PROXY", authorization: account && basic(account) })
  })

  it.each([
    ["socks5h://me:sesame@proxy.invalid", /HTTPS?_PROXY names a SOCKS proxy/],
    ["ftp://me:sesame@proxy.invalid", /HTTPS?_PROXY is not a proxy's URL/],
    ["http://me:sesame", /is not a proxy's URL/],
    ["http:/proxy.invalid", /is not a proxy's URL/],
    ["http://proxy.invalid/sesame.pac", /is not a proxy's URL/]
  ])("is refused for %j, which is not repeated", async (value, cause) => {
    both(value)
    for (const scheme of ["http", "wss"]) {
      const { kind, message } = await run(Effect.flip(reach(`${scheme}://mcp.invalid/`)))
      expect([kind, message]).toEqual(["unreachable", expect.stringMatching(cause)])
      expect(message).not.toContain("sesame")
    }
  })

  it("has one variable for each scheme, and prefers lower case", async () => {
    set({
      HTTP_PROXY: "upper.invalid",
      http_proxy: "lower.invalid",
      HTTPS_PROXY: " ",
      ALL_PROXY: "socks5://all.invalid"
    })
    expect((await proxyFor("ws://mcp.invalid"))?.origin).toBe("http://lower.invalid")
    expect(await proxyFor("wss://mcp.invalid")).toBeUndefined()
  })

  it.each([
    ["*", "mcp.corp.invalid", true],
    ["a.invalid, CORP.invalid", "mcp.corp.invalid", true],
    [".corp.invalid", "mcp.corp.invalid", true],
    ["corp.invalid:443", "mcp.corp.invalid", true],
    ["192.0.2.1", "192.0.2.1", true],
    ["[2001:db8::1]", "[2001:db8::1]", true],
    ["", "app.localhost", true],
    ["", "[::1]", true],
    ["corp.invalid:443", "mcp.corp.invalid:8443", false],
    ["orp.invalid", "mcp.corp.invalid.", false],
    ["a.invalid", "[2001:db8::1]", false]
  ])("with NO_PROXY=%j, has %s go direct: %s", async (list, host, direct) => {
    set({ HTTPS_PROXY: "proxy.invalid", NO_PROXY: list })
    expect((await proxyFor(`https://${host}/`)) === undefined).toBe(direct)
  })
})

describe("a proxy", () => {
  it("gets plain HTTP whole, each request on a connection of its own", async () => {
    const server = await serve((request, response) => request.pipe(response))
    const proxy = await proxyTo(server.port)
    both(`me:sesame@${proxy.address}`)
    const transport = NodeHttpTransport.make("http://mcp.invalid/mcp?a=b", { proxy: "env", headers: { host: "other" } })
    expect(await run(Effect.andThen(post(transport), post(transport)))).toEqual({ status: 200, text: "{}" })
    const [first, second] = proxy.seen
    expect(first!.socket).not.toBe(second!.socket)
    expect(second).toMatchObject({
      url: "http://mcp.invalid/mcp?a=b",
      headers: { "proxy-authorization": basic("me:sesame"), "content-length": "2", "user-agent": userAgent }
    })
  })

  it("tunnels a WebSocket, and neither it nor the server sees the other's credentials", async () => {
    const server = await serve()
    const proxy = await proxyTo(server.port)
    set({ HTTP_PROXY: `me:sesame@${proxy.address}` })
    await run(reach("ws://mcp.invalid/mcp"))
    const credentials = [...proxy.seen, ...server.seen].map(({ url, headers }) => [
      url,
      headers["proxy-authorization"],
      headers.authorization
    ])
    expect(credentials).toEqual([
      ["mcp.invalid:80", basic("me:sesame"), undefined],
      ["/mcp", undefined, "Bearer token"]
    ])
  })

  it("is used only with the option, and `lookup` only without a proxy", async () => {
    const proxy = await proxyTo((await serve()).port)
    both(`localhost:${proxy.port}`)
    const lookup: Net.LookupFunction = (_, __, done) => done(Object.assign(new Error(), { code: "GUARDED" }), "")
    const get = (options: NodeExchange.Options) =>
      NodeExchange.make({ ...options, lookup })({ url: new URL("http://mcp.invalid"), method: "GET", headers: {} })
    expect((await run(Effect.flip(get({})))).message).toBe("could not connect to http://mcp.invalid (GUARDED)")
    expect((await run(get({ proxy: "env" }))).status).toBe(200)
  })

  it.each([401, 403, 503])(
    "that may have answered plain HTTP with %i is named in the client's error",
    async (status) => {
      const { port } = await serve((_, response) => response.writeHead(status, { "retry-after": "9999" }).end("<html>"))
      both(`me:sesame@127.0.0.1:${port}`)
      await expect(connect(NodeHttpTransport.make("http://mcp.invalid/", { proxy: "env" }))).rejects.toThrow(
        `HTTP ${status} (perhaps from the proxy http://127.0.0.1:${port} in HTTP_PROXY)`
      )
    }
  )

  it("that breaks after it has the request is named, and the request may have run", async () => {
    const server = await serve((request) => request.socket.destroy())
    const proxy = await proxyTo(server.port)
    both(proxy.address)
    const { kind, message } = await run(Effect.flip(reach("http://mcp.invalid/")))
    expect([kind, message, server.seen.length]).toEqual(["network", expect.stringContaining(proxy.address), 1])
  })
})

describe.each(["http", "https", "ws", "wss"])("on the way to %s://, a proxy", (scheme) => {
  const url = `${scheme}://mcp.invalid/private`
  const expectNamed = ({ kind, message }: TransportError, port: number, cause: string) => {
    expect(kind).toBe("unreachable")
    expect(message).toContain(`the proxy http://127.0.0.1:${port}`)
    expect(message).toContain(cause)
    expect(message).not.toContain("sesame")
  }
  const answering = async (onData: (socket: Net.Socket) => void) => {
    const server = Net.createServer()
    const heard = once(server, "connection").then(async ([socket]) => {
      let text = ""
      await once(
        socket.on("data", (chunk: Buffer) => (text += chunk.toString())).once("data", () => onData(socket)),
        "close"
      )
      return text
    })
    const port = await listen(server)
    both(`http://me:sesame@127.0.0.1:${port}`)
    return { port, heard }
  }

  it("that is down is named", async () => {
    const port = await freePort()
    both(`me:sesame@127.0.0.1:${port}`)
    expectNamed(await run(Effect.flip(reach(url))), port, "ECONNREFUSED")
  })

  it.each(scheme === "http" ? [407] : [401, 403, 407, 502])(
    "that answers %i is not taken for the server",
    async (status) => {
      const { port, heard } = await answering((socket) =>
        socket.write(`HTTP/1.1 ${status} No\r\nconnection: close\r\n\r\n`)
      )
      expectNamed(await run(Effect.flip(reach(url))), port, `with ${status}`)
      if (scheme !== "http") expect(await heard).not.toMatch(/private|token/)
    }
  )

  if (scheme === "http") return

  it("that hangs up is named", async () => {
    const { port } = await answering((socket) => socket.end("SSH-2.0\r\n"))
    expectNamed(await run(Effect.flip(reach(url))), port, "no HTTP answer")
  })

  it("that stays silent is given up", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
    const { port } = await answering(() => vi.advanceTimersByTime(20_000))
    expectNamed(await run(Effect.flip(reach(url))), port, "no connection in 20 s")
  })

  it("loses its connection when the caller gives up", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
    const { heard } = await answering(() => Effect.runFork(Fiber.interrupt(fiber)))
    const fiber = Effect.runFork(reach(url))
    expect(await heard).toMatch(/^CONNECT/)
  })
})

it.each([
  [{}, userAgent],
  [{ "User-Agent": "mine/2" }, "mine/2"]
])("with the headers %j, the User-Agent is %s", async (headers, expected) => {
  const { url, seen } = await serve()
  await run(post(NodeHttpTransport.make(url, { headers })))
  await run(NodeExchange.make({})({ url: new URL(url), method: "GET", headers }))
  await run(NodeWebSocketTransport.make(url.replace("http", "ws"), { headers }).open(defaultLimits))
  expect(seen.map(({ headers }) => headers["user-agent"])).toEqual([expected, expected, expected])
})
