/** Servers that bend one thing each are served, or the error names the cause, on virtual time. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { Check, type HttpReply, HttpTransport, Lines, Transport, TransportError, VerdictStore } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { run, tool } from "../Pair.ts"
import { after, complete, connect, count, L, M, onHttp, openings, reply, session } from "./Scripted.ts"

const eventStream = { "content-type": "text/event-stream" }
const events = (body: HttpReply["body"]): HttpReply => ({ status: 200, headers: eventStream, body })
const leftOpen = (text = "") => events(Stream.concat(Stream.succeed(text), Stream.never))
const json = (message: object) => JSON.stringify({ jsonrpc: "2.0", ...message })
const check = ({ transport }: { transport: Transport }) => Effect.provideService(Check.run(), Transport, transport)

/** A scripted server behind the real transport, which follows redirects and falls back to HTTP+SSE. */
const atUrl = (...script: Parameters<typeof onHttp>) => {
  const server = onHttp(...script)
  const { exchange } = server.transport
  return { ...server, transport: HttpTransport.make("https://server.test/a/mcp?key=secret", { exchange }) }
}

describe("a redirect that is not followed", () => {
  const moved = (status = 302, location = "https://me:secret@other.test/new?key=secret#secret") =>
    reply(status, undefined, { location })
  const expectNamed = (outcome, target = "https://other.test/new") => {
    expect(outcome.message).toContain(`a redirect to "${target}"`)
    expect(outcome.message + JSON.stringify(outcome)).not.toContain("secret")
  }
  const failure = Effect.fnUntraced(function* (server) {
    return yield* after(3, (yield* connect(server)).request("tools/call", tool))
  })

  test.for(["server/discover", "initialize", "tools/call"])("is named when it answers %s", (at) =>
    run(function* () {
      expectNamed(yield* failure(atUrl("legacy", (method) => (method === at ? moved() : undefined))))
    })
  )

  test.for([
    [301, "../b/?key=secret", "https://server.test/b/"],
    [307, "//other.test?secret", "https://other.test/"],
    [308, "?again=secret", "https://server.test/a/mcp"]
  ] as const)("is resolved, and a loop ends: %d to %s", ([status, location, target]) =>
    run(function* () {
      expectNamed(yield* failure(atUrl("modern", () => moved(status, location))), target)
    })
  )

  test("is not quoted if it is no URL, and never shows the session", () =>
    run(function* () {
      const broken = yield* failure(atUrl("modern", () => moved(302, "https://me:secret/x@other.test/")))
      expect(broken.message).toMatch(/with HTTP 302, no message/)
      const script = (method) => (method === "tools/call" ? moved(302, `/s/${session}`) : undefined)
      expectNamed(yield* failure(atUrl("legacy", script)), "https://server.test/s/[session]")
    }))

  test("is named when it comes from a transport of the user's own", () =>
    run(function* () {
      expectNamed(yield* failure(onHttp("modern", () => moved())))
    }))

  test("is named when it answers the GET that resumes a reply", () =>
    run(function* () {
      const answers = { "tools/call": events("id: 1\ndata:\n\n"), GET: moved() }
      expectNamed(yield* failure(atUrl("legacy", (method) => answers[method])))
    }))

  test.for(["GET", "POST"])("is named when it answers the %s of HTTP+SSE", (verb) =>
    run(function* () {
      const server = atUrl("legacy", (method, { url }) => {
        if (method === "GET") return verb === "GET" ? moved() : leftOpen("event: endpoint\ndata: /post\n\n")
        return url.pathname === "/post" ? moved() : reply(405)
      })
      expectNamed(yield* failure(server))
    })
  )

  test("is named by a check, in its error and in its evidence", () =>
    run(function* () {
      expectNamed(yield* after(1, check(atUrl("modern", () => moved()))))
      const server = atUrl("modern", (method) => (method === "server/discover" ? undefined : moved()))
      const { findings } = yield* after(1, check(server))
      expectNamed({ message: findings.find(({ evidence }) => evidence.startsWith("GET")).evidence })
    }))
})

describe("an event stream that stays open in answer to the probe", () => {
  const gateway = (text: string) =>
    onHttp("legacy", (method) => (method === "server/discover" ? leftOpen(text) : undefined))

  test.for(["", ": keep-alive\n\n", "id: 1\ndata:\n\n"])(
    "leaves it to one initialize, and nothing is stored, if it holds %j",
    (text) =>
      run(function* () {
        const server = gateway(text)
        const store = yield* Layer.build(VerdictStore.layerMemory())
        for (const clients of [1, 2]) {
          const client = yield* Effect.provide(connect(server), store)
          expect(yield* after(10, client.verdict)).toMatchObject({ version: L })
          expect([count(server.sent, "server/discover"), count(server.sent, "initialize")]).toEqual([
            2 * clients,
            clients
          ])
          expect(server.held.size).toBe(0)
        }
      })
  )

  test("is waited for if it holds a message", () =>
    run(function* () {
      const server = gateway(`data: ${json({ method: "notifications/message", params: { data: "busy" } })}\n\n`)
      expect(yield* after(30, (yield* connect(server)).verdict)).toBe("waiting")
      expect(server.sent).not.toContain("initialize")
    }))

  test.for(["modern", M])("is named within 30 s in mode %s", (mode) =>
    run(function* () {
      const { message } = yield* after(22, (yield* connect(gateway(""), { mode })).discover)
      expect(message).toMatch(/stays open and empty.*mode auto/)
    })
  )

  test("does not keep a check from its report", () =>
    run(function* () {
      const server = onHttp("legacy", (method) =>
        method === "server/discover" ? leftOpen() : method === "initialize" ? undefined : reply(200, { result: {} })
      )
      const { hosts } = yield* after(20, check(server))
      expect(hosts[1]).toEqual({ host: "dual-era", version: L, caveat: "after its probe has timed out" })
    }))
})

describe("a garbled reply on stdio", () => {
  /** A server that serves every request, and writes what `frame` makes of each reply. */
  const framing = (era: string, frame: (reply: object, method: string) => string) => {
    const sent: Array<string> = []
    const open = Effect.fnUntraced(function* (limits) {
      const down = yield* Queue.unbounded<Uint8Array, Cause.Done>()
      const write = (text: string) =>
        Effect.sync(() => {
          const { id, method } = JSON.parse(text)
          sent.push(method)
          const answer = { id, ...(openings[era][method] ?? { result: complete }) }
          if (id !== undefined) Queue.offerUnsafe(down, new TextEncoder().encode(frame(answer, method)))
        })
      return Lines.make({ read: Stream.fromQueue(down), write }, limits)
    })
    return { sent, transport: { kind: "stream", name: "script", restartable: true, open } as const }
  }
  const withId = (id: unknown) => (answer: object) => `${json({ ...answer, id })}\n`
  const byLength = (answer: object) => `Content-Length: ${json(answer).length}\r\n\r\n${json(answer)}`
  const garbles = [
    ["id 0", withId(0), /id "0", which no request had/],
    ["a null id", withId(null), /"id" must be/],
    ["Content-Length", byLength, /frames its messages with Content-Length/]
  ] as const
  const clients = [
    ["legacy", {}],
    ["legacy", { mode: "legacy" }],
    ["legacy", { opening: "lazy" }],
    ["modern", {}],
    ["modern", { mode: "modern" }],
    ["modern", { mode: M }],
    ["modern", { opening: "lazy" }]
  ] as const

  describe.for(garbles)("with %s", ([, frame, cause]) => {
    test.for(clients)("is named within 30 s, and no call is sent twice: %s, %j", ([era, options]) =>
      run(function* () {
        const server = framing(era, frame)
        const client = yield* connect(server, options)
        const calls = [1, 2].map(() => Effect.flip(client.request("tools/call", tool)))
        const errors = yield* after(25, Effect.all(calls, { concurrency: 2 }))
        for (const { message } of errors) expect(message).toMatch(cause)
        expect(count(server.sent, "tools/call")).toBeLessThanOrEqual(2)
      })
    )

    test("is named by a check", () =>
      run(function* () {
        expect((yield* after(25, check(framing("legacy", frame)))).message).toMatch(cause)
      }))
  })

  test("does no harm when a proper reply follows it", () =>
    run(function* () {
      const server = framing("legacy", (answer) => `${withId(0)({ result: {} })}${byLength(answer)}\n`)
      expect(yield* after(0, (yield* connect(server)).request("tools/call", tool))).toEqual(complete)
    }))
})

describe("an event stream that ends", () => {
  const broken = (text: string) =>
    Stream.concat(Stream.succeed(text), Stream.fail(new TransportError({ kind: "network", message: "reset" })))
  const ends = [
    ["ends", (text: string) => text],
    ["breaks", broken]
  ] as const

  test.for(["standing", "reply"])("with retry: 0 is opened again four times a second at most: %s", (kind) =>
    run(function* () {
      const stream = events("id: 1\nretry: 0\ndata:\n\n")
      const server = onHttp("legacy", (method, { headers }) => {
        if (method === "GET" && kind === "reply" && !headers["last-event-id"]) return undefined
        return method === "GET" || method === "tools/call" ? stream : undefined
      })
      const client = yield* connect(server)
      const listening = Effect.flatMap(client.listen({ toolsListChanged: true }), Stream.runDrain)
      yield* after(3, kind === "reply" ? client.request("tools/call", tool) : listening)
      expect(count(server.sent, "GET")).toBeGreaterThan(2)
      expect(count(server.sent, "GET")).toBeLessThanOrEqual(15)
    })
  )

  test.for(ends)("or %s anywhere in the reply's event still gives the reply", ([, end]) =>
    run(function* () {
      let [event, cut] = ["", 0]
      const resumed: Array<string> = []
      const server = onHttp("legacy", (method, { headers, body = "{}" }) => {
        const last = headers["last-event-id"]
        if (last !== undefined) return (resumed.push(last), events(last === "10" ? event : ""))
        if (method !== "tools/call") return undefined
        event = `id: 11\nretry: 300\ndata: ${json({ id: JSON.parse(body).id, result: {} })}\n\n`
        return events(end(`id: 10\ndata:\n\n${event.slice(0, cut)}`))
      })
      const client = yield* connect(server)
      do {
        resumed.length = 0
        expect(yield* after(0.5, client.request("tools/call", tool)), `cut at ${cut}`).toEqual({})
        expect(resumed).toEqual(cut < event.length - 2 ? ["10"] : [])
      } while (++cut < event.length)
    })
  )

  test.for(ends)("or %s after a whole notification is resumed after it", ([, end]) =>
    run(function* () {
      const note = `id: 2\ndata: ${json({ method: "notifications/message", params: { data: "" } })}`
      const server = onHttp("legacy", (method, { headers }) => {
        if (method === "tools/call") return events(end(`id: 1\ndata:\n\n${note}`))
        return headers["last-event-id"] === "2" ? events(`data: ${json({ id: 3, result: {} })}`) : undefined
      })
      expect(yield* after(1, (yield* connect(server)).request("tools/call", tool))).toEqual({})
    })
  )
})
