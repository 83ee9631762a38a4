import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { RpcError, Server } from "mcp-negotiate"
import {
  Arbitraries,
  ClientPeer,
  type Scenario,
  ServerPeer,
  Simulation,
  Subject,
  Transcript
} from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const [M, L] = ["2026-07-28", "2025-11-25"]
const client = ClientPeer.dual()
const play = (scenario: Scenario, options?: Simulation.Options) => Effect.runPromise(Simulation.run(scenario, options))
const count = ({ transcript }: Simulation.Run, method: string) =>
  transcript.entries.filter(({ from, text }) => from === "client" && text?.includes(`"method":"${method}"`)).length
const results = ({ calls }: Simulation.Run) =>
  calls.map(({ outcome, version, runs }) => `${outcome} ${version} ${runs}`)
const answered = (times: number, version: string) => Array<string>(times).fill(`answered ${version} 1`)

/** Our own `Server`, with this handler in the place of `echo`. */
const calling = (handler: Server.Handler): Subject.ServerSubject => ({
  start: ({ versions }) =>
    Server.make({ info: { name: "subject", version: "1" }, revisions: versions, handlers: { "tools/call": handler } })
})

describe("a simulation", () => {
  it("passes a 120 s deadline on its own clock, and gives the trace", async () => {
    const run = await play({ link: "stream", client, server: ServerPeer.dual({ _tag: "Silent", on: "any" }) })
    expect(run).toMatchObject({ elapsedMs: 120_000, calls: [{ outcome: "failed", error: { tag: "TimedOut" } }] })
    expect(run.trace.map(({ rule }) => rule)).toEqual(["start.probe", "timer.stream-silent", "timer.deadline"])
  })

  it("gives the trace of a verdict too", async () => {
    const { trace } = await play({ link: "http", client, server: ServerPeer.modern() })
    expect(trace.map(({ rule }) => rule)).toEqual(["start.probe", "probe.discovered"])
  })

  it("reports a client that waits for ever, with what it had sent", async () => {
    const server = ServerPeer.legacy(L, { _tag: "Silent", on: "probe" })
    const run = await play(
      { link: "stream", client, server },
      { client: Subject.simulatedClient({ _tag: "FallsBackOnlyOn", code: -32601 }) }
    )
    expect(run).toMatchObject({ deadlock: expect.stringMatching(/no timer/), calls: [{ outcome: "hung" }] })
    expect(count(run, "server/discover")).toBe(1)
  })

  it.for(["stream", "http"] as const)("stops a client that sends without end on %s", async (link) => {
    const restless: Subject.ClientSubject = {
      start: (settings) =>
        Effect.map(Subject.client().start(settings), ({ call }) => ({ call: (text) => Effect.forever(call(text)) }))
    }
    const run = await play({ link, client, server: ServerPeer.modern() }, { client: restless })
    expect(run.deadlock).toBe("The client sent more than 100 messages.")
  })

  it.for([Subject.simulatedServer(), Subject.server()])(
    "gives the same bytes for the same seed (%#)",
    async (server) => {
      const saved = async (seed: number) => {
        const scenarios = await Effect.runPromise(
          Arbitrary.sampleEffect(Arbitraries.clientScenario({ field: true }), { seed, count: 50 })
        )
        const runs = await Promise.all(scenarios.map((scenario) => play(scenario, { server })))
        return runs.map(({ transcript }) => Transcript.stringify(transcript)).join("")
      }
      const first = await saved(1)
      expect(first).toContain("session-1")
      expect(await saved(1)).toBe(first)
      expect(await saved(2)).not.toBe(first)
    }
  )
})

describe.for(["stream", "http"] as const)("Client on %s", (link) => {
  it.for<[string, ServerPeer.ServerPeer, string]>([
    ["modern", ServerPeer.modern({ _tag: "SlowStart", ms: 1000 }), M],
    ["legacy", ServerPeer.legacy(L, { _tag: "SlowStart", ms: 1000 }), L]
  ])("sends one probe for 50 calls made while it negotiates with a %s server", async ([, server, version]) => {
    const run = await play({ link, client, server, rounds: [50] })
    expect(results(run)).toEqual(answered(50, version))
    expect([count(run, "server/discover"), count(run, "initialize")]).toEqual([1, version === L ? 1 : 0])
  })

  it.for([
    [L, M],
    [M, L]
  ] as const)("loses no later call and runs none twice when %s is swapped for %s", async ([before, after]) => {
    const server: ServerPeer.ServerPeer = {
      versions: [before],
      quirks: [{ _tag: "Redeploys", after: 5, versions: [after] }]
    }
    const run = await play({ link, client, server, rounds: [5, 20, 5] })
    expect(results(run)).toEqual([...answered(5, before), ...answered(25, after)])
    expect(count(run, "server/discover")).toBe(2)
  })

  it("follows a server that is swapped back and forth", async () => {
    const swaps = [M, L, M].map((version, at): ServerPeer.Quirk => ({
      _tag: "Redeploys",
      after: 2 * (at + 1),
      versions: [version]
    }))
    const run = await play({ link, client, server: { versions: [L], quirks: swaps }, rounds: [2, 2, 2, 2] })
    expect(results(run)).toEqual([L, M, L, M].flatMap((version) => answered(2, version)))
  })

  it.for(Object.entries(ServerPeer.presets))("reaches the newest version of %s", async ([, server]) => {
    expect(results(await play({ link, client, server, rounds: [1, 1] }))).toEqual(answered(2, server.versions[0]!))
  })

  it.for([M, L])("gives a caller the error of our own Server at %s, and runs the call once", async (version) => {
    let runs = 0
    const fails = () =>
      Effect.suspend(() => (runs++, Effect.fail(new RpcError({ code: -32602, message: "No such tool" }))))
    const server = calling(fails)
    const lazy = { ...client, opening: "lazy" } as const
    const { calls } = await play({ link, client: lazy, server: { versions: [version], quirks: [] } }, { server })
    expect([calls[0]?.error?.message, runs]).toEqual(["No such tool", 1])
  })
})

it("Client never has two copies of a server open", async () => {
  const server = ServerPeer.dual({ _tag: "SlowStart", ms: 4500 }, { _tag: "Sticks" })
  const { transcript } = await play({ link: "stream", client, server })
  const events = transcript.entries.filter(({ from, event }) => from === "client" && event !== "text")
  expect(events.map(({ event }) => event)).toEqual(["open", "end", "open"])
})

describe("a refused call's timeout", () => {
  const lazy = { ...client, opening: "lazy" } as const
  const stalls = (times: number) => ({ _tag: "Silent", on: "initialize", times }) as const
  const within = (timeout: number) => ({ client: Subject.client({ timeout }) })

  it("stands still while the client falls back", async () => {
    const run = await play({ link: "http", client: lazy, server: ServerPeer.legacy(L, stalls(2)) }, within(5000))
    expect(run).toMatchObject({ elapsedMs: 60_000, calls: [{ outcome: "answered", version: L, runs: 1 }] })
  })

  it("stands still while the client follows a swapped server", async () => {
    const server = ServerPeer.modern({ _tag: "Redeploys", after: 1, versions: [L] }, stalls(1))
    const run = await play({ link: "http", client, server, rounds: [1, 2] }, within(5000))
    expect(results(run)).toEqual([...answered(1, M), ...answered(2, L)])
  })

  it("leaves a negotiation that fails to say why", async () => {
    const run = await play({ link: "http", client: lazy, server: ServerPeer.legacy(L, stalls(9)) }, within(5000))
    expect(run.calls).toMatchObject([{ runs: 0, error: { message: expect.stringContaining("initialize") } }])
  })

  it("runs on afterwards", async () => {
    const server = calling(() => Effect.never)
    const faults = [{ _tag: "Delay", ms: 20_000, to: "server", nth: 3 }] as const
    const scenario = { link: "http", client: lazy, server: ServerPeer.legacy(L), faults } as const
    const { calls } = await play(scenario, { ...within(5000), server })
    expect(calls).toMatchObject([{ endedAt: 25_000, error: { message: expect.stringContaining("within 5 s") } }])
  })
})

describe("Server on HTTP", () => {
  const statuses = async (peer: ClientPeer.ClientPeer, versions: ReadonlyArray<string>, server = Subject.server()) => {
    const run = await play(
      { link: "http", client: peer, server: { versions, quirks: [] } },
      { client: Subject.simulatedClient(), server }
    )
    return Transcript.table(run.transcript).match(/(?<=server {2}).*/g)
  }

  it("answers a missing capability with 400 and -32021", async () => {
    const server = calling((_, context) => Effect.as(context.require({ roots: {} }), {}))
    expect(await statuses(ClientPeer.modern(), [M], server)).toContain("400 error -32021")
  })

  it.for(["GET", "DELETE"] as const)("answers %s with 405 when it is modern-only", async (method) => {
    expect((await statuses(ClientPeer.modern({ _tag: "AlsoRequests", method }), [M]))?.[1]).toMatch(/^405/)
  })

  it.for(["origin", "host"])("answers a foreign %s with 403", async (name) => {
    const value = name === "host" ? "other.invalid" : "http://other.invalid"
    expect((await statuses(ClientPeer.modern({ _tag: "Header", name, value }), [M]))?.[1]).toMatch(/^403/)
  })

  it("mints no session when it is stateless", async () => {
    expect(await statuses(ClientPeer.legacy(), [L], Subject.server({}, { stateless: true }))).toEqual([
      `200 result ${L}`,
      "202",
      "200 result"
    ])
  })
})
