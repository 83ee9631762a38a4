import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { ClientPeer, Laws, type Scenario, ServerPeer, Simulation, Subject, Transcript } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"
import { unanswered, violations } from "../rules/Rig.ts"

const options = { seed: 1, runs: 1500 }
const ofClient = (quirk: Parameters<typeof Subject.simulatedClient>[0], more?: Laws.Options) =>
  Laws.checkClient(Subject.simulatedClient(quirk), { ...options, ...more })
const ofServer = (quirk: Parameters<typeof Subject.simulatedServer>[0], more?: Laws.Options) =>
  Laws.checkServer(Subject.simulatedServer(quirk), { ...options, ...more })
const only = (name: RegExp) => ({ laws: Laws.server.filter((law) => name.test(law.name)) })
const caught = <A>(check: Effect.Effect<A, Laws.LawBroken>) => Effect.runPromise(Effect.flip(check))

/** A double that bends what a faultless client does with each call. */
const bent = (
  bend: (call: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>
): Subject.ClientSubject => ({
  start: (settings) =>
    Effect.map(Subject.simulatedClient().start(settings), ({ call }) => ({ call: (text) => bend(call(text)) }))
})

describe("the laws", () => {
  it("hold for the simulated client and server, so a planted fault is the only cause of a failure", async () => {
    const few = { seed: 1, runs: 400 }
    expect(await Effect.runPromise(Laws.checkClient(Subject.simulatedClient(), few))).toMatchObject({ runs: 400 })
    expect(await Effect.runPromise(Laws.checkServer(Subject.simulatedServer(), few))).toMatchObject({ runs: 400 })
  })

  it.for<[string, Effect.Effect<unknown, Laws.LawBroken>, RegExp]>([
    ["falling back on one error code only", ofClient({ _tag: "FallsBackOnlyOn", code: -32601 }), /^agrees|^ends/],
    ["falling back on a modern error", ofClient({ _tag: "FallsBackOnModernError" }), /^never falls back/],
    ["a header that differs from the body", ofClient({ _tag: "StaleHeader" }), /^header equals/],
    ["probing on every request", ofClient({ _tag: "ProbesEveryCall" }), /^probes once/],
    [
      "refusing initialize in silence",
      ofServer({ _tag: "Silent", on: "initialize" }, { versions: ["2026-07-28"] }),
      /^a refusal/
    ],
    ["refusing initialize with no versions", ofServer({ _tag: "NamesNoVersions" }), /^a refusal/],
    ["reading supported as every version", ofClient({ _tag: "TrustsTheList" }), /^agrees/],
    ["serving a header that differs from the body", ofServer({ _tag: "IgnoresHeaderMismatch" }), /^header equals/],
    ["echoing any offer", ofServer({ _tag: "EchoesAnyVersion" }), /^the agreed version/],
    ["serving any version", ofServer({ _tag: "ServesAnyVersion" }), /^an unsupported version gets/],
    ["running a call at any version", ofServer({ _tag: "ServesAnyVersion" }, only(/^the agreed version is/)), /^the/],
    ["serving a request with no capabilities", ofServer({ _tag: "ServesIncompleteMeta" }), /^an incomplete/],
    ["ignoring the version header", ofServer({ _tag: "IgnoresVersionHeader" }), /version header gets 400/],
    ["requiring the version header", ofServer({ _tag: "RequiresVersionHeader" }), /^a missing version header/],
    ["taking only the agreed header", ofServer({ _tag: "RefusesHeader", exact: true }), /^another supported/],
    ["refusing an ended session with 400", ofServer({ _tag: "RefusesSession", status: 400 }), /^an ended session/],
    ["staying modern after a refused probe", ofServer({ _tag: "Sticks", strict: true }), /^a refused probe/],
    [
      "countering with an old version",
      ofServer({ _tag: "CounterOffers", version: "2024-11-05" }, { versions: ServerPeer.legacy().versions }),
      /^initialize gets/
    ],
    ["running a call twice", ofServer({ _tag: "RunsTwice" }), /at most once/],
    [
      "sending a call twice",
      Laws.checkClient(
        bent((call) => Effect.andThen(call, call)),
        options
      ),
      /at most once/
    ],
    ["waiting past the deadline", Laws.checkClient(bent(Effect.delay("121 seconds")), options), /^ends/],
    ["a vague error", Laws.checkClient(bent(Effect.mapError(() => "No luck.")), options), /^a refusal/]
  ])("catch %s, and shrink it to a short transcript", async ([, check, law]) => {
    const { run, message, ...broken } = await caught(check)
    expect(broken.law, message).toMatch(law)
    expect(Transcript.table(run.transcript).split("\n").length - 1, message).toBeLessThanOrEqual(10)
    expect(run.scenario.faults, message).toEqual([])
  })

  it("let a server require the version header if each of its revisions has one", async () => {
    const check = ofServer({ _tag: "RequiresVersionHeader" }, { versions: ["2026-07-28", "2025-11-25"], runs: 300 })
    expect(await Effect.runPromise(check)).toMatchObject({ runs: 300 })
  })

  it("do not take a guess for a verdict when a client opens with its call unannounced", async () => {
    const lazy: Subject.ClientSubject = {
      start: (settings) => Subject.simulatedClient().start({ ...settings, opening: "pinned" })
    }
    const check = Laws.checkClient(lazy, {
      ...options,
      versions: ["2026-07-28"],
      links: ["http"],
      runs: 200,
      laws: Laws.client.filter(({ name }) => name.startsWith("forgets"))
    })
    expect(await Effect.runPromise(check)).toMatchObject({ runs: 200 })
  })

  it("go straight to a failure from its replay token, and pass there once it is fixed", async () => {
    const { replay, message } = await caught(ofClient({ _tag: "StaleHeader" }))
    expect(message).toContain(replay)
    expect((await caught(ofClient({ _tag: "StaleHeader" }, { replay, seed: 2 }))).message).toBe(message)
    expect(await Effect.runPromise(Laws.checkClient(Subject.simulatedClient(), { replay }))).toMatchObject({ runs: 1 })
  })

  it("count the runs in which each applied, and every run for a law that does not say", async () => {
    const onHttp = { name: "on HTTP", violation: () => undefined, applies: (run) => run.scenario.link === "http" }
    const laws = [onHttp, { name: "always", violation: () => undefined }]
    const applied = async (link) =>
      (await Effect.runPromise(Laws.checkClient(Subject.client(), { runs: 20, seed: 1, links: [link], laws }))).applied
    expect(await applied("http")).toEqual({ "on HTTP": 20, always: 20 })
    expect(await applied("stream")).toEqual({ "on HTTP": 0, always: 20 })
  })

  it("are each in the manual, in their order", () => {
    const manual = readFileSync(new URL("../../../../docs/testkit.md", import.meta.url), "utf8")
    const rows = [...manual.split(/^## /m)[2]!.matchAll(/^\| ([^|]+) \|/gm)].map(([, name]) => name)
    expect(rows.filter((name) => name !== "Law")).toEqual([...Laws.client, ...Laws.server].map(({ name }) => name))
  })

  it("take a law of the user's own", async () => {
    const quick: Laws.Law = { name: "is quick", violation: (run) => (run.elapsedMs > 2900 ? "Too slow." : undefined) }
    const { run } = await caught(Laws.checkClient(Subject.simulatedClient(), { ...options, laws: [quick] }))
    expect(run.scenario.server.quirks).toMatchObject([{ _tag: "Silent" }])
  })
})

describe("scenarios too rare for a few thousand runs to find", () => {
  const [M, L] = ["2026-07-28", "2025-11-25"]
  const lazy = { ...ClientPeer.dual(), opening: "lazy" } as const
  const refuses = (code: number, more = {}) => ({ _tag: "Error", on: "early", code, ...more }) as const
  const lists = (supported: Array<string>, more = {}) => refuses(-32022, { data: { supported }, ...more })
  const slowly = [0, 1].map((nth) => ({ _tag: "Delay", to: "server", nth, ms: 3100 }) as const)

  it.for<[string, Scenario, string]>([
    [
      "a modern error to the call that a probe is checking holds back initialize",
      { link: "stream", client: lazy, server: ServerPeer.dual(lists([M, L], { times: 1 })), faults: slowly },
      M
    ],
    [
      "the same error, listing only legacy versions, does not",
      { link: "stream", client: lazy, server: ServerPeer.legacy(L, lists([L])), faults: slowly },
      L
    ],
    [
      "of two lists that disagree, a client may believe the first",
      {
        link: "stream",
        client: { ...lazy, versions: ["2027-01-15", M, L] },
        server: ServerPeer.dual(lists([L], { times: 1 })),
        rounds: [3]
      },
      L
    ],
    [
      "of two refusals that come at once, a client may report the first",
      {
        link: "http",
        client: ClientPeer.dual(),
        server: { versions: ["2027-01-15"], quirks: [refuses(-32022, { times: 1 })] },
        faults: [{ _tag: "Delay", to: "server", nth: 0, ms: 3000 }]
      },
      "failed"
    ],
    [
      "on HTTP+SSE, a late 202 does not hide a modern error",
      {
        link: "http",
        client: ClientPeer.dual(),
        server: { versions: ["2027-01-15"], quirks: [{ _tag: "SseOnly" }] },
        faults: [{ _tag: "Delay", to: "client", nth: 3, ms: 3100 }],
        stored: L
      },
      "failed"
    ],
    [
      "a stored legacy verdict stands when the server asks for another legacy version",
      {
        link: "stream",
        client: ClientPeer.dual(),
        server: ServerPeer.legacy("2025-06-18", lists(["2025-06-18"], { on: "initialize", times: 1 })),
        stored: L
      },
      "2025-06-18"
    ],
    [
      "a client with no modern version makes no use of a stored verdict",
      { link: "stream", client: ClientPeer.legacy(), server: ServerPeer.modern(), stored: L },
      "failed"
    ],
    [
      "an error that may be a modern handler's is not owed a second try",
      { link: "http", client: lazy, server: ServerPeer.dual(refuses(-32601, { times: 1 })) },
      "failed"
    ],
    [
      "a server with no sessions that refuses what comes outside one is owed nothing",
      { link: "http", client: ClientPeer.dual(), server: ServerPeer.legacy(L, { _tag: "Stateless" }, refuses(-32000)) },
      "failed"
    ]
  ])("%s", async ([, scenario, end]) => {
    const run = await Effect.runPromise(Simulation.run(scenario))
    const broken = Laws.client.flatMap((law) => law.violation(run) ?? [])
    expect(broken, Transcript.table(run.transcript)).toEqual([])
    for (const { outcome, version } of run.calls) expect(outcome === "answered" ? version : outcome).toBe(end)
  })

  it("a server with no sessions that refuses only the opening is owed agreement", async () => {
    const server = ServerPeer.legacy(L, { _tag: "Stateless" }, refuses(-32000, { times: 1 }))
    const run = await Effect.runPromise(Simulation.run({ link: "http", client: ClientPeer.dual(), server }))
    const broken = (judged: typeof run) => Laws.client.filter((law) => law.violation(judged)).map(({ name }) => name)
    expect(broken(run)).toEqual([])
    expect(broken({ ...run, calls: run.calls.map((call) => ({ ...call, outcome: "failed" })) })).toEqual([
      "agrees whenever a mutual version is reachable"
    ])
  })

  it.each([
    ["a request that was lost", [{ _tag: "Drop", to: "server", nth: 1 }]],
    [
      "the next request when the batch arrives twice",
      [
        { _tag: "Split", to: "client", nth: 0, size: 1 },
        { _tag: "Duplicate", to: "server", nth: 0 }
      ]
    ]
  ] as const)("the refusal of a batch is not taken for the answer to %s", async (_, faults) => {
    const client = { ...lazy, quirks: [{ _tag: "Batches" }] } as const
    const scenario = { link: "stream", client, server: ServerPeer.dual(), rounds: [1, 1], faults } as const
    const parts = { client: Subject.simulatedClient(), server: Subject.server() }
    expect(violations(Laws.server, await Effect.runPromise(Simulation.run(scenario, parts)))).toEqual([])
  })

  it("a process that has answered as modern may be held to that for as long as it lives", async () => {
    const data = { supported: ["2026-07-28"] }
    const server = { versions: ["2025-11-25"], quirks: [{ _tag: "Error", on: "early", times: 1, code: -32022, data }] }
    const play = (link) => Effect.runPromise(Simulation.run({ link, client: lazy, server, rounds: [1, 1] }))
    const [onStream, onHttp] = [await play("stream"), await play("http")]
    expect([onStream, onHttp].map(({ calls }) => calls[1].outcome)).toEqual(["failed", "answered"])
    expect([onStream, onHttp].flatMap((run) => violations(Laws.client, run))).toEqual([])
  })

  it("when one copy of a probe is answered the other is closed, so that no Retry-After goes unheeded", async () => {
    const server = ServerPeer.dual({ _tag: "Status", on: "probe", status: 429, headers: { "retry-after": "2" } })
    const faults = [{ _tag: "Delay", to: "server", nth: 0, ms: 3100 }] as const
    const run = await Effect.runPromise(Simulation.run({ link: "http", client: ClientPeer.dual(), server, faults }))
    const replies = run.transcript.entries.filter(({ status }) => status === 429)
    expect(replies.map(({ at }) => at)).toEqual([3000, 5000, 7000])
    expect(violations(Laws.client, run)).toEqual([])
  })

  it("a late answer to an initialize that was sent again needs no confirmation of its own", async () => {
    const server = ServerPeer.dual({ _tag: "SlowStart", ms: 20_000 }, { _tag: "Stateless" })
    const faults = [{ _tag: "Delay", to: "server", nth: 0, ms: 10_000 }] as const
    const run = await Effect.runPromise(Simulation.run({ link: "http", client: ClientPeer.legacy(), server, faults }))
    expect(Transcript.table(run.transcript)).toMatch(/notifications\/initialized.*\n.*200 result 2025-11-25/)
    expect(violations(Laws.client, run)).toEqual([])
  })

  it("a mishap excuses the round that meets it, and no other", async () => {
    const server = ServerPeer.dual({ _tag: "Exits", on: "call", times: 1 })
    const run = await Effect.runPromise(
      Simulation.run({ link: "stream", client: ClientPeer.dual(), server, rounds: [1, 1] })
    )
    expect(run.calls.map(({ outcome }) => outcome)).toEqual(["failed", "answered"])
    expect(violations(Laws.client, run)).toEqual([])
    expect(violations(Laws.client, unanswered(run))).toEqual([expect.stringMatching(/^call 2 failed/)])
  })

  it("a server speaks the versions of its second redeployment too", async () => {
    const swaps = [M, L].map((version, at) => ({ _tag: "Redeploys", after: at + 1, versions: [version] }) as const)
    const scenario = { link: "http", client: ClientPeer.dual(), server: ServerPeer.modern(...swaps) } as const
    const run = await Effect.runPromise(Simulation.run({ ...scenario, rounds: [1, 1, 1] }))
    expect(run.calls.map(({ version }) => version)).toEqual([M, M, L])
    expect(Laws.client.flatMap((law) => law.violation(run) ?? [])).toEqual([])
  })
})
