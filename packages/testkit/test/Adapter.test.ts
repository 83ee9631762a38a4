import * as Effect from "effect/Effect"
import { Adapter, ClientPeer, Laws, type Scenario, ServerPeer, Simulation, Subject } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const version = "2025-11-25"
type Message = Record<string, unknown> & { params?: { protocolVersion?: string; arguments?: { text: string } } }

/** A legacy client on promises and real timers, as another SDK's would be. It sends each call `sends` times. */
const promiseClient = (sends: number) =>
  Adapter.client(async (access) => {
    let send: (message: Message) => Promise<Message | undefined>
    if (access.link === "stream") {
      const waiting = new Map<unknown, (response: Message) => void>()
      const port = Object.assign(access.open(), {
        onmessage: (response: Message) => waiting.get(response.id)?.(response)
      })
      await port.start()
      send = (message) =>
        message.id === undefined
          ? port.send(message).then(() => undefined)
          : new Promise((resolve, reject) => (waiting.set(message.id, resolve), port.send(message).catch(reject)))
    } else {
      const headers = new Headers({ "content-type": "application/json", accept: "application/json, text/event-stream" })
      send = async (message) => {
        const response = await access.fetch(access.url, { method: "POST", headers, body: JSON.stringify(message) })
        if (response.headers.has("mcp-session-id"))
          headers.set("mcp-session-id", response.headers.get("mcp-session-id")!)
        if (message.method === "initialize") headers.set("mcp-protocol-version", version)
        return message.id === undefined ? undefined : JSON.parse(/\{.*\}/.exec(await response.text())![0])
      }
    }
    let id = 0
    const request = async (method: string, params: object) => {
      await new Promise((resolve) => setTimeout(resolve, 1))
      const { result, error } = (await send({ jsonrpc: "2.0", id: ++id, method, params }))!
      if (error) throw new Error(JSON.stringify(error))
      return result as { protocolVersion: string }
    }
    const offer = { protocolVersion: version, capabilities: {}, clientInfo: { name: "promises", version: "1" } }
    if ((await request("initialize", offer)).protocolVersion !== version) throw new Error("No version")
    await send({ jsonrpc: "2.0", method: "notifications/initialized" })
    const call = (text: string) => request("tools/call", { name: "echo", arguments: { text } })
    return { call: (text) => Promise.all(Array.from({ length: sends }, () => call(text))) }
  })

/** A stateless legacy server. With `echoes`, it agrees to any offer. */
const promiseServer = (echoes: boolean) =>
  Adapter.server((onRun) => {
    const answer = async ({ id, method, params }: Message) => {
      await new Promise((resolve) => setTimeout(resolve, 1))
      if (method === "initialize")
        return { jsonrpc: "2.0", id, result: { protocolVersion: echoes ? params?.protocolVersion : version } }
      if (method !== "tools/call") return { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } }
      onRun(params!.arguments!.text)
      return { jsonrpc: "2.0", id, result: { content: [] } }
    }
    return {
      connect: (port) => {
        port.onmessage = (message: Message) => {
          if (message.id)
            answer(message)
              .then((it) => port.send(it))
              .catch(() => {})
        }
        return port.start()
      },
      fetch: async (request) => {
        if ((request.headers.get("mcp-protocol-version") ?? version) !== version)
          return new Response(null, { status: 400 })
        const message = request.method === "POST" ? ((await request.json()) as Message) : {}
        return message.id ? Response.json(await answer(message)) : new Response(null, { status: 202 })
      }
    }
  })

const options = { versions: [version], runs: 30, seed: 1 }
const lawOf = async (check: Effect.Effect<unknown, Laws.LawBroken>) => (await Effect.runPromise(Effect.flip(check))).law

describe("an adapter", () => {
  it.for(["stream", "http"] as const)("connects Promise code in either role, on %s", async (link) => {
    const parts: Array<{ client?: Subject.ClientSubject; server?: Subject.ServerSubject }> = [
      { client: promiseClient(1) },
      { server: promiseServer(false) }
    ]
    for (const part of parts) {
      const scenario = {
        link,
        client: ClientPeer.legacy(),
        server: ServerPeer.legacy(version, { _tag: "StreamsReplies" })
      }
      expect((await Effect.runPromise(Simulation.run(scenario, part))).calls).toMatchObject([
        { outcome: "answered", version, runs: 1 }
      ])
    }
  })

  it("lets the laws pass a sound client and catch a faulty one", async () => {
    expect(await Effect.runPromise(Laws.checkClient(promiseClient(1), options))).toMatchObject({ runs: 30 })
    expect(await lawOf(Laws.checkClient(promiseClient(2), options))).toBe("a request runs at most once")
  })

  it("shows the laws the reply to a DELETE, whose body no client reads", async () => {
    const forgetful = Adapter.server(() => ({
      fetch: async (request) => {
        const { id, method } = request.method === "POST" ? ((await request.json()) as Message) : {}
        if (id === undefined) return new Response("Done")
        if (method !== "initialize") return new Response(null, { status: 400 })
        const result = { protocolVersion: version }
        return Response.json({ jsonrpc: "2.0", id, result }, { headers: { "mcp-session-id": "one" } })
      }
    }))
    const laws = Laws.server.filter(({ name }) => name === "an ended session gets 404")
    const check = Laws.checkServer(forgetful, { ...options, links: ["http"], runs: 200, laws })
    expect(await lawOf(check)).toBe("an ended session gets 404")
  })

  it("lets the laws pass a sound server and catch a faulty one", async () => {
    expect(await Effect.runPromise(Laws.checkServer(promiseServer(false), options))).toMatchObject({ runs: 30 })
    expect(await lawOf(Laws.checkServer(promiseServer(true), options))).toBe(
      "the agreed version is one that both speak"
    )
  })
})

const plain: Scenario = { link: "stream", client: ClientPeer.dual(), server: ServerPeer.dual() }
const play = (scenario: Partial<Scenario>, parts: Simulation.Options) =>
  Effect.runPromise(Simulation.run({ ...plain, ...scenario }, parts))

/** Runs `body` as a client's one call, and gives what it returned or threw. */
const asClient = async <A>(
  scenario: Partial<Scenario>,
  body: (access: Adapter.Access, settings: Subject.ClientSettings) => Promise<A>,
  { server, ...options }: { speed?: number; server?: Subject.ServerSubject } = {}
) => {
  let outcome: Promise<A> | undefined
  const client = Adapter.client(
    async (access, settings) => ({ call: () => (outcome = body(access, settings)) }),
    options
  )
  const run = await play(scenario, { client, server })
  return { run, outcome: await outcome! }
}

type Http = Extract<Adapter.Access, { link: "http" }>
const fetching = async <A>(
  { peer = ServerPeer.dual(), server }: { peer?: ServerPeer.ServerPeer; server?: Subject.ServerSubject },
  body: (access: Http) => Promise<A>
) => (await asClient({ link: "http", server: peer }, (access) => body(access as Http), { server })).outcome

const ping = { jsonrpc: "2.0", id: 1, method: "ping" }
const post = { method: "POST", body: JSON.stringify(ping) }

describe("an adapter's fetch", () => {
  /** Redirects `/moved/STATUS` to `/here`, and elsewhere says what it was asked. */
  const mirror = Adapter.server(() => ({
    fetch: async (request) => {
      const [, status] = /moved\/(\d+)/.exec(request.url) ?? []
      if (status !== undefined) return new Response(null, { status: Number(status), headers: { location: "/here" } })
      if (request.method === "DELETE") return new Response(null, { status: 204 })
      return new Response(`${request.method} ${request.url} ${await request.text()}`)
    }
  }))

  const sseOnly = ServerPeer.legacy(version, { _tag: "SseOnly" })

  it("carries the path and the query", async () => {
    const text = await fetching({ server: mirror }, async ({ url, fetch }) =>
      (await fetch(new URL("/other?a=1", url))).text()
    )
    expect(text).toBe("GET http://localhost/other?a=1 ")
  })

  it.for([
    [307, `POST http://localhost/here ${post.body}`],
    [302, "GET http://localhost/here "]
  ])("follows a %i as the standard says", async ([status, asked]) => {
    const seen = await fetching({ server: mirror }, async ({ url, fetch }) => {
      const response = await fetch(new URL(`/moved/${status}`, url), post)
      return [response.url, response.redirected, await response.text()]
    })
    expect(seen).toEqual(["http://localhost/here", true, asked])
  })

  it("leaves a redirect to a client that asks for that", async () => {
    const moved = (redirect: RequestRedirect) =>
      fetching({ server: mirror }, ({ url, fetch }) => fetch(new URL("/moved/307", url), { redirect }))
    expect((await moved("manual")).status).toBe(307)
    await expect(moved("error")).rejects.toThrow(/not followed/)
  })

  it("gives a 204", async () => {
    expect((await fetching({ server: mirror }, ({ url, fetch }) => fetch(url, { method: "DELETE" }))).status).toBe(204)
  })

  it("reaches no other origin", async () => {
    await expect(fetching({ server: mirror }, ({ fetch }) => fetch("http://other.invalid/mcp"))).rejects.toThrow(
      /no server at/
    )
  })

  it("finds no OAuth metadata on a simulated server", async () => {
    const metadata = ({ url, fetch }: Http) => fetch(new URL("/.well-known/oauth-protected-resource", url))
    expect((await fetching({ peer: sseOnly }, metadata)).status).toBe(404)
  })

  it("posts to the endpoint that an HTTP+SSE server names", async () => {
    const status = await fetching({ peer: sseOnly }, async ({ url, fetch }) => {
      const { value } = await (await fetch(url)).body!.getReader().read()
      const [, named] = /data: (.*)/.exec(new TextDecoder().decode(value))!
      return (await fetch(new URL(named!, url), post)).status
    })
    expect(status).toBe(202)
  })

  it("does not blame the server for a request that the client gave up", async () => {
    const scenario = { link: "http", server: ServerPeer.dual({ _tag: "Silent", on: "any" }) } as const
    const { run, outcome } = await asClient(scenario, (access) => {
      const { url, fetch } = access as Http
      return fetch(url, { ...post, signal: AbortSignal.timeout(5) }).catch(({ name }: Error) => name)
    })
    expect([outcome, run.transcript.entries.filter(({ from }) => from === "server")]).toEqual(["TimeoutError", []])
  })

  it("fails a body that is aborted, with the signal's reason", async () => {
    const read = fetching({ peer: sseOnly }, async ({ url, fetch }) => {
      const controller = new AbortController()
      const response = await fetch(url, { signal: controller.signal })
      controller.abort(new Error("Enough"))
      return response.text()
    })
    await expect(read).rejects.toThrow("Enough")
  })
})

describe("an adapter's clock", () => {
  const settingsAt = async (options: Parameters<typeof asClient>[2]) => {
    const { run, outcome } = await asClient({}, async (_, settings) => settings.probeTimeoutMs, options)
    return [run.speed, outcome]
  }

  it("reports its speed, and scales a client's timeouts by it", async () => {
    expect(await settingsAt({})).toEqual([20, 150])
    expect(await settingsAt({ speed: 7 })).toEqual([7, 429])
  })

  it("runs at the lower speed of two subjects", async () => {
    expect(await settingsAt({ speed: 50, server: Adapter.server(() => ({}), { speed: 10 }) })).toEqual([10, 300])
  })

  it.for([0, -1, Infinity, NaN])("refuses a speed of %d", (speed) => {
    expect(() => Adapter.server(() => ({}), { speed })).toThrow(RangeError)
  })

  it("leaves Retry-After as the server gave it", async () => {
    const busy = ServerPeer.dual({ _tag: "Status", on: "any", status: 429, headers: { "retry-after": "2" } })
    expect((await fetching({ peer: busy }, ({ url, fetch }) => fetch(url, post))).headers.get("retry-after")).toBe("2")
  })

  /** Keeps the event loop from turning for twice the probe's timeout, as cold code or a busy machine does. */
  const holdUp = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300)

  it.for<[string, Scenario["faults"]]>([
    ["prompt", []],
    ["slow", (["server", "client"] as const).map((to) => ({ _tag: "Delay", ms: 400, to, nth: 0 }))]
  ])("lets a %s answer beat the timer of a client that was held up", async ([, faults]) => {
    const { outcome } = await asClient({ faults }, async (access, { probeTimeoutMs }) => {
      const channel = (access as Extract<Adapter.Access, { link: "stream" }>).open()
      await channel.start()
      return new Promise((resolve) => {
        setTimeout(resolve, probeTimeoutMs, "silence")
        channel.onmessage = () => resolve("an answer")
        holdUp()
        void channel.send(ping)
      })
    })
    expect(outcome).toBe("an answer")
  })

  it("does not take a server that was held up for a silent one", async () => {
    const server = Adapter.server(() => ({
      connect: (channel) => {
        channel.onmessage = ({ id }: Message) => {
          if (id === 1) holdUp()
          const result = { resultType: "complete", supportedVersions: ["2026-07-28"] }
          setTimeout(() => channel.send({ jsonrpc: "2.0", id, result }).catch(() => {}), 1)
        }
        return channel.start()
      }
    }))
    const { calls } = await play({}, { client: Subject.simulatedClient(), server })
    expect(calls).toMatchObject([{ outcome: "answered", version: "2026-07-28" }])
  })

  it("gives up on a client that asks for ever without a pause", async () => {
    const client = Adapter.client(
      async (access) => ({
        call: async () => {
          while (access.link === "http") await access.fetch(access.url, post)
        }
      }),
      { speed: 2000 }
    )
    expect((await play({ link: "http" }, { client })).calls).toMatchObject([{ outcome: "hung" }])
  })
})
