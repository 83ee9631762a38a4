import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { Fleet, type HttpOptions, Mcp, SessionStore } from "mcp-negotiate"
import { runInNewContext } from "node:vm"
import { describe, expect, it, onTestFinished } from "vitest"
import { _meta, batching, httpOf, initialize, mirrored, notification, request, run, serverOf } from "./Raw.ts"

const serving = (http: Mcp.HttpOptions, options: Partial<Mcp.ServerOptions> = {}) => {
  const server = Mcp.server({
    info: { name: "guarded", version: "1.0.0" },
    handlers: { who: (_, { caller, claims, headers }) => ({ caller, claims, region: headers?.["x-region"] }) },
    layer: Logger.layer([]),
    http,
    ...options
  })
  onTestFinished(() => server.close())
  const send = (method: string, headers = {}, message?: unknown, path = "/mcp") =>
    server.fetch(
      new Request(`http://localhost${path}`, {
        method,
        headers: { "content-type": "application/json", ...headers },
        ...(message !== undefined && { body: JSON.stringify(message) })
      })
    )
  const who = (headers = {}) => send("POST", { ...mirrored("who"), ...headers }, request(1, "who", { _meta }))
  return { send, who }
}
const giving = (value: unknown) => serving({ authorize: () => value as never }).who()
const challengeOf = (response: Response) => [response.status, response.headers.get("www-authenticate")]

describe("authorize", () => {
  class User {
    name = "ada"
  }

  it.for<[string, unknown]>([
    ["a plain object", { name: "ada" }],
    ["a promise of one", Promise.resolve({ name: "ada" })],
    ["an object with no prototype", Object.assign(Object.create(null), { name: "ada" })],
    ["an object of another realm", runInNewContext(`({ name: "ada" })`)],
    ["an object with further members", { name: "ada", id: 7, status: undefined }]
  ])("admits %s", async ([, value]) => {
    expect((await (await giving(value)).json()).result.caller).toBe("ada")
  })

  it.for<[string, unknown]>([
    ["undefined", undefined],
    ["null", null],
    ["true", true],
    ["a string", "ada"],
    ["a function", function ada() {}],
    ["an Error", new Error("secret")],
    ["an Error with its own name", Object.assign(new Error("secret"), { name: "ada" })],
    ["an Error with a status", Object.assign(new Error("secret"), { status: 500 })],
    ["an Error of another realm", runInNewContext(`Object.assign(new Error("secret"), { name: "ada" })`)],
    ["an instance of a class", new User()],
    ["an array", Object.assign([], { name: "ada" })],
    ["an inherited name", Object.create({ name: "ada" })],
    ["a prototype with a name", runInNewContext(`Object.assign(Object.prototype, { name: "ada" })`)],
    ["an empty object under such a prototype", runInNewContext(`Object.prototype.name = "ada"; ({})`)],
    ["an empty name", { name: "" }],
    ["a name that is no string", { name: 7 }],
    ["claims alone", { claims: {} }],
    ...[200, 302, 0, 600, 401.5, Number.NaN, "403", "disabled", null].map((status): [string, unknown] => [
      `a name with the status ${status}`,
      { name: "ada", status, message: "secret" }
    ])
  ])("answers %s with 401", async ([, value]) => {
    const response = await giving(value)
    expect(challengeOf(response)).toEqual([401, "Bearer"])
    expect(await response.text()).not.toContain("secret")
  })

  it.for(["constructor", "__proto__", "toString", "valueOf"])("finds no token %s in an object", async (token) => {
    const tokens: Record<string, { name: string }> = { good: { name: "ada" } }
    const { who } = serving({ authorize: ({ authorization = "" }) => tokens[authorization] })
    expect((await who({ authorization: token })).status).toBe(401)
  })

  it("tells a client that has shown a token that it is invalid", async () => {
    const response = await serving({ authorize: () => undefined }).who({ authorization: "Bearer old" })
    expect(challengeOf(response)).toEqual([401, 'Bearer error="invalid_token"'])
  })

  it("sends a refusal as it is, even one with a name, and gives a 401 the challenge that it lacks", async () => {
    const challenge = 'Bearer error="insufficient_scope"'
    const response = await giving({ name: "ada", status: 403, message: "Not you.", challenge })
    expect(challengeOf(response)).toEqual([403, challenge])
    expect((await response.json()).error.message).toBe("Not you.")
    expect(challengeOf(await giving({ status: 401, message: "Who?" }))).toEqual([401, "Bearer"])
    expect(challengeOf(await giving({ status: 503, message: "Later." }))).toEqual([503, null])
  })

  it("answers 500 when it throws or rejects, whatever with, or is no function", async () => {
    const throwing = () => {
      throw { name: "ada" }
    }
    for (const authorize of [throwing, () => Promise.reject(new Error("secret")), null as never]) {
      const response = await serving({ authorize }).who()
      expect([response.status, (await response.json()).error.message]).toEqual([500, "Internal error."])
    }
  })

  it("guards every method, and HTTP+SSE", async () => {
    const { send } = serving({ authorize: () => undefined, sse: true })
    const session = { "mcp-session-id": "any" }
    const responses = [
      send("POST", {}, initialize()),
      send("GET"),
      send("POST", {}, initialize(), "/mcp?sessionId=any"),
      send("GET", session),
      send("DELETE", session)
    ]
    expect((await Promise.all(responses)).map(({ status }) => status)).toEqual(Array(5).fill(401))
  })

  it("beside authenticate, lets either refuse and names the caller itself", async () => {
    const { who } = serving({
      authenticate: ({ key }) => (key === "ok" ? "other" : { status: 403, message: "No key." }),
      authorize: ({ authorization }) => (authorization === "ok" ? { name: "ada" } : undefined)
    })
    expect((await who({ key: "ok" })).status).toBe(401)
    expect((await who({ authorization: "ok" })).status).toBe(403)
    expect((await (await who({ key: "ok", authorization: "ok" })).json()).result.caller).toBe("ada")
  })

  it.for<[number, unknown]>([
    [200, Effect.succeed({ name: "ada" })],
    [401, Effect.undefined],
    [401, Effect.succeed("ada")],
    [403, Effect.fail({ status: 403, message: "No." })],
    [401, Effect.fail({ name: "ada" })],
    [401, Effect.fail({ status: 200, message: "No." })],
    [401, Effect.fail(undefined)],
    [500, Effect.die("broken")],
    [500, { name: "ada" }]
  ])("with Effect, answers %d (%#)", ([status, given]) =>
    run(function* () {
      const { post } = httpOf(yield* serverOf(), { authorize: () => given as never })
      expect((yield* post(initialize())).status).toBe(status)
    })
  )
})

describe("claims and headers", () => {
  const authorize: Mcp.HttpOptions["authorize"] = ({ authorization }) => ({
    name: "ada",
    claims: { token: authorization }
  })
  const as = (token: string) => ({ authorization: token, "x-region": `region of ${token}` })
  const seen = (token: string) => ({ caller: "ada", claims: { token }, region: `region of ${token}` })

  it("are those of the request and not of its session, in a batch and for a notification too", async () => {
    const heard: Array<unknown> = []
    const { send } = serving({ authorize }, { onNotification: (_, { claims }) => heard.push(claims) })
    const opened = await send("POST", as("first"), initialize(batching))
    const post = (token: string, message: unknown) =>
      send("POST", { ...as(token), "mcp-session-id": opened.headers.get("mcp-session-id") }, message)
    expect((await (await post("second", request(1, "who"))).json()).result).toEqual(seen("second"))
    expect(await (await post("third", [request(2, "who"), request(3, "who")])).json()).toMatchObject([
      { result: seen("third") },
      { result: seen("third") }
    ])
    await post("fourth", notification("notifications/roots/list_changed"))
    expect(heard).toEqual([{ token: "fourth" }])
  })

  it("are those of each POST on HTTP+SSE, where an id that is in flight is still refused", async () => {
    const handlers: Mcp.ServerOptions["handlers"] = {
      who: (_, { caller, claims, headers }) => ({ caller, claims, region: headers?.["x-region"] }),
      wait: (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve({})))
    }
    const { send } = serving({ authorize, sse: true }, { handlers })
    const events = (await send("GET", as("first"))).body!.pipeThrough(new TextDecoderStream()).getReader()
    const next = async () => /^data: (.+)$/m.exec((await events.read()).value!)![1]!
    const path = await next()
    const call = async (token: string, message: unknown) => {
      await send("POST", as(token), message, path)
      return JSON.parse(await next())
    }
    await call("first", initialize())
    expect((await call("second", request(1, "who"))).result).toEqual(seen("second"))
    await send("POST", as("second"), request(2, "wait"), path)
    expect(await call("third", request(2, "who"))).toHaveProperty("error")
    await events.cancel()
  })

  it("reach an Effect handler, and stay out of the session store", () =>
    run(function* () {
      const stored: Array<unknown> = []
      const store: SessionStore.SessionStore = {
        create: (_, record) => Effect.sync(() => stored.push(record) > 0),
        touch: () => Effect.succeed(stored[0] as never),
        update: () => Effect.void,
        remove: () => Effect.void
      }
      const server = yield* serverOf({
        handlers: { who: (_, { claims, headers }) => Effect.succeed({ claims, token: headers?.authorization }) }
      }).pipe(Effect.provideService(SessionStore.SessionStore, store))
      const { open, post } = httpOf(server, {
        authorize: () => Effect.succeed({ name: "ada", claims: { plan: "secret plan" } })
      })
      const reply = yield* post(request(1, "who"), yield* open(undefined, { authorization: "secret token" }))
      expect(reply.messages).toMatchObject([{ result: { claims: { plan: "secret plan" }, token: "secret token" } }])
      expect(stored).toMatchObject([{ owner: "ada" }])
      expect(JSON.stringify(stored)).not.toContain("secret")
    }))
})

describe("authenticate", () => {
  it.for([
    [undefined, 1],
    ["ada", 0]
  ] as const)("that gives %s admits the caller, and warns %d times for a whole fleet", async ([name, count]) => {
    const lines: Array<unknown> = []
    const authenticate: HttpOptions["authenticate"] = () => Effect.succeed(name)
    const calls = Effect.gen(function* () {
      const fleet = yield* Fleet.make({ servers: { a: serverOf(), b: serverOf() } })
      const { exchange } = httpOf(fleet as never, { authenticate })
      for (const url of ["/a/mcp", "/a/mcp", "/b/mcp"]) {
        const reply = yield* exchange("POST", { "content-type": "application/json" }, JSON.stringify(initialize()), url)
        expect(reply.status).toBe(200)
      }
    })
    await run(function* () {
      yield* Effect.provide(calls, Logger.layer([Logger.make(({ message }) => lines.push(String(message)))]))
    })
    expect(lines).toEqual(Array(count).fill(expect.stringContaining("use authorize")))
  })
})
