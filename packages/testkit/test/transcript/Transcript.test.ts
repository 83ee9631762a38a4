import { readFileSync } from "node:fs"
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Client, type ExchangeTransport, Transport, TransportError } from "mcp-negotiate"
import {
  Arbitraries,
  ClientPeer,
  Link,
  ServerPeer,
  Simulation,
  Subject,
  Transcript,
  VirtualTime
} from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const saved = readFileSync(new URL("../fixtures/transcript-v1.json", import.meta.url), "utf8")
const fixture = Effect.runSync(Transcript.parse(saved))

const call = (transport: Transport, options?: Client.Options) =>
  Client.make(options ?? {}).pipe(
    Effect.flatMap((client) => client.request("tools/call", { name: "echo", arguments: { text: "call 1" } })),
    Effect.provideService(Transport, transport),
    Effect.scoped
  )
const run = <A, E>(effect: Effect.Effect<A, E>) => Effect.runPromise(VirtualTime.run(effect))

describe("a transcript", () => {
  it("of version 1 still loads, saves to the same bytes, and replays", async () => {
    expect(Transcript.stringify(fixture)).toBe(saved)
    expect(await run(call(Transcript.replay(fixture)))).toMatchObject({ content: [{ text: "call 1" }] })
  })

  it("loads with a byte order mark and CR LF, and not with another version or broken JSON", async () => {
    expect(await run(Transcript.parse(`\uFEFF${saved.replaceAll("\n", "\r\n")}`))).toEqual(fixture)
    await expect(run(Transcript.parse(saved.replace('"version":1', '"version":2')))).rejects.toThrow(/version/)
    await expect(run(Transcript.parse(saved.slice(0, -9)))).rejects.toThrow(/JSON/)
  })

  it("fails a client that departs from it, and says where", async () => {
    await expect(run(call(Transcript.replay(fixture), { mode: "legacy" }))).rejects.toThrow(
      /transcript has no .*initialize/
    )
  })

  it("fails a client that goes on past its end", async () => {
    const cut = {
      ...fixture,
      entries: fixture.entries.slice(
        0,
        fixture.entries.findLastIndex(({ text }) => text?.includes("tools/call"))
      )
    }
    await expect(run(call(Transcript.replay(cut)))).rejects.toThrow(/transcript has no .*tools\/call/)
  })

  it("replays any recorded call to the same outcome at the same time", async () => {
    const scenarios = Arbitraries.clientScenario({ field: true })
    for (const generated of await Effect.runPromise(Arbitrary.sampleEffect(scenarios, { seed: 1, count: 150 }))) {
      const scenario = { ...generated, rounds: [1], stored: undefined }
      const original = await Effect.runPromise(Simulation.run(scenario))
      const transport = Transcript.replay(await run(Transcript.parse(Transcript.stringify(original.transcript))))
      const client: Subject.ClientSubject = {
        start: (settings) => Effect.provideService(Subject.client().start(settings), Transport, transport)
      }
      const replayed = await Effect.runPromise(Simulation.run(scenario, { client }))
      const gist = ({ calls: [only] }: Simulation.Run) => [only?.outcome, only?.error?.tag, only?.endedAt]
      expect(gist(replayed), Transcript.table(original.transcript)).toEqual(gist(original))
    }
  })

  it("holds no credential and no session id, even one that the server quotes", async () => {
    const session = { "mcp-session-id": "secret-session", "set-cookie": "secret-cookie" }
    const server = ServerPeer.legacy(undefined, {
      _tag: "Status",
      on: "probe",
      status: 400,
      headers: session,
      body: "No secret-session"
    })
    const text = await run(
      Effect.gen(function* () {
        const { transport, transcript } = yield* Transcript.record(Link.http(ServerPeer.make(server)))
        if (transport.kind === "exchange")
          yield* Effect.scoped(transport.exchange({ method: "GET", headers: { authorization: "secret-token" } }))
        yield* call(transport)
        return Transcript.stringify(transcript())
      })
    )
    expect(text).not.toMatch(/secret|simulated-1/)
    expect(text).toMatch(/No session-1[^]*"mcp-session-id":"session-2"/)
  })

  it.each([
    ["in short lines", "a secret-session\r\n".repeat(9), 5],
    ["in one long line", "a secret-session ".repeat(20_000), 997]
  ])("holds no session id that a body has across its pieces, %s", async (_, text, size) => {
    const pieces = `${text}secret-sess`.match(new RegExp(`[^]{1,${size}}`, "g"))!
    const broken = new TransportError({ kind: "network", message: "secret-session broke" })
    const reply = {
      status: 200,
      headers: { "www-authenticate": "secret-session", "mcp-session-id": "secret-session" },
      body: Stream.concat(Stream.fromIterable(pieces), Stream.fail(broken)),
      url: "http://localhost/mcp",
      via: "a proxy"
    }
    const inner: Transport = {
      kind: "exchange",
      name: "http",
      credentials: false,
      exchange: () => Effect.succeed(reply)
    }
    const { transport, transcript } = Effect.runSync(Transcript.record(inner))
    const heard: Array<string> = []
    await Effect.gen(function* () {
      const { body, url, via } = yield* (transport as ExchangeTransport).exchange({ method: "GET", headers: {} })
      expect([url, via]).toEqual([reply.url, reply.via])
      yield* Effect.flip(Stream.runForEach(body as typeof reply.body, (piece) => Effect.sync(() => heard.push(piece))))
    }).pipe(Effect.scoped, Effect.runPromise)
    expect(heard).toEqual(pieces)
    const kept = transcript().entries.map(({ text }) => text)
    expect(kept.join("")).toBe(`${text.replaceAll("secret-session", "session-1")}[hidden]`)
    expect(Transcript.stringify(transcript())).not.toContain("secret")
  })

  it("prints as a table and as a Mermaid diagram", () => {
    expect(Transcript.table(fixture)).toMatchInlineSnapshot(`
      "     ms  from    message
            0  client  opens
            0  client  server/discover 2026-07-28
         3000  client  initialize 2025-11-25
         3000  server  the process exited with code 1
         3000  client  closes
         3000  client  opens
         3000  client  initialize 2025-11-25
         3000  server  result 2024-11-05
         3000  client  notifications/initialized
         3000  client  tools/call
         3000  server  result"
    `)
    expect(Transcript.mermaid(fixture)).toMatchInlineSnapshot(`
      "sequenceDiagram
        Client->>Server: opens
        Client->>Server: server/discover 2026-07-28
        Note over Client,Server: 3000 ms
        Client->>Server: initialize 2025-11-25
        Server-->>Client: the process exited with code 1
        Client->>Server: closes
        Client->>Server: opens
        Client->>Server: initialize 2025-11-25
        Server-->>Client: result 2024-11-05
        Client->>Server: notifications/initialized
        Client->>Server: tools/call
        Server-->>Client: result"
    `)
  })

  it("prints a server's text as text", async () => {
    const result = { protocolVersion: "a\u001b[2J\nb; <i>%%" }
    const server = ServerPeer.legacy(undefined, { _tag: "Result", on: "initialize", result })
    const { transcript } = await Effect.runPromise(
      Simulation.run({ link: "stream", client: ClientPeer.legacy(), server })
    )
    expect(Transcript.table(transcript)).toContain("result a [2J b; <i>%%")
    expect(Transcript.mermaid(transcript)).toContain("result a [2J b#59; #60;i#62;#37;#37;")
  })
})
