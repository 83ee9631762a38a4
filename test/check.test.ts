import { readFileSync } from "node:fs"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Check, Revision, Server, Transport } from "mcp-negotiate"
import { type Host, Link, ServerPeer, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, test } from "vitest"

const { legacy, modern, dual, presets } = ServerPeer
const links = ["stream", "http"] as const
type Via = (typeof links)[number]
const linkTo = { stream: Link.stream, http: Link.http }

const on = (transport: Transport, options?: Check.Options) =>
  Effect.provideService(Check.run(options), Transport, transport)
const run = <A, E>(effect: Effect.Effect<A, E>) => Effect.runPromise(VirtualTime.run(effect))
const check = (peer: ServerPeer.ServerPeer, via: Via, options?: Check.Options) =>
  run(on(linkTo[via](ServerPeer.make(peer)), options))
const failure = (transport: Transport) => run(Effect.flip(on(transport)))
const broken = ({ findings }: Check.Report) => findings.map(({ rule }) => rule)

describe.each(links)("a faultless server over %s", (via) => {
  test.each([
    ...Revision.versions(Revision.known, "legacy")
      .slice(0, -1)
      .map((version) => legacy(version)),
    modern(),
    dual()
  ])("that speaks $versions has those listed, and no finding", async (peer) => {
    const report = await check(peer, via)
    expect(report).toMatchObject({ findings: [], untested: [], transport: via })
    expect(report.revisions).toEqual(peer.versions.toSorted().reverse())
  })

  test.each([undefined, "modern", "legacy"] as const)("of ours, in era %s, has no finding", async (era) => {
    const report = await run(
      Effect.scoped(
        Effect.flatMap(Server.make({ info: { name: "bare", version: "1" }, era, handlers: {} }), (server) =>
          on(linkTo[via](server))
        )
      )
    )
    expect(report).toMatchObject({ findings: [], untested: [], revisions: Revision.versions(Revision.known, era) })
  })

  test("of ours, whose modern revision is later than the table, has both eras listed and no finding", async () => {
    const revisions = ["2027-01-15", "2025-11-25"]
    const server = Server.make({ info: { name: "later", version: "1" }, revisions, handlers: {} })
    const report = await run(Effect.scoped(Effect.flatMap(server, (host) => on(linkTo[via](host)))))
    expect(report).toMatchObject({ findings: [], untested: [], revisions })
    expect(report.hosts.map(({ version }) => version)).toEqual(["2025-11-25", "2025-11-25", "2027-01-15"])
  })

  test("that takes 20 seconds to start is judged like any other", async () => {
    for (const peer of [dual, modern, (quirk: ServerPeer.Quirk) => legacy(undefined, quirk)]) {
      const slow = await check(peer({ _tag: "SlowStart", ms: 20_000 }), via)
      expect(slow).toEqual(await check(peer({ _tag: "SlowStart", ms: 0 }), via))
    }
  })
})

const old = (...quirks: Array<ServerPeer.Quirk>) => legacy("2025-11-25", ...quirks)
const mismatches = ["headers.version-differs", "headers.method-differs", "headers.method-missing"]

const planted: Array<[ServerPeer.ServerPeer, ReadonlyArray<Via>, Array<string>]> = [
  [modern({ _tag: "Error", on: "probe", code: -32601 }), links, ["discover.missing"]],
  [dual({ _tag: "Error", on: "probe", code: -32601 }), links, ["discover.missing"]],
  [modern({ _tag: "Omits", field: "capabilities" }), links, ["discover.incomplete"]],
  [modern({ _tag: "Lists", versions: ["2026-07-28", "2025-11-25"] }), links, ["discover.lists-unspoken"]],
  [modern({ _tag: "Omits", field: "_meta" }), links, ["discover.anonymous"]],
  [dual({ _tag: "Omits", field: "resultType" }), links, ["result.untyped"]],
  [modern({ _tag: "Result", on: "call", times: 1, result: { tools: [] } }), links, ["result.untyped"]],
  [dual({ _tag: "Omits", field: "ttlMs" }), links, ["result.no-cache-hints"]],
  [dual({ _tag: "Omits", field: "cacheScope" }), links, ["result.no-cache-hints"]],
  [dual({ _tag: "ServesAnyVersion" }), links, ["version.not-refused"]],
  [dual({ _tag: "ChecksVersionOnce" }), ["stream"], ["version.checked-once"]],
  [modern({ _tag: "NamesNoVersions" }), links, ["version.unlisted", "initialize.names-no-versions"]],
  [dual({ _tag: "ServesIncompleteMeta" }), links, ["meta.incomplete"]],
  [dual({ _tag: "IgnoresHeaderMismatch" }), ["http"], mismatches],
  [modern({ _tag: "IgnoresHeaderMismatch" }), ["http"], [...mismatches, "headers.version-missing"]],
  [
    modern({ _tag: "WrongStatus", status: 200 }),
    ["http"],
    ["version.status", "meta.incomplete", ...mismatches, "headers.version-missing", "method.unknown"]
  ],
  [modern({ _tag: "ServesAnyVerb" }), ["http"], ["http.get", "http.delete"]],
  [old({ _tag: "RunsUninitialized" }), ["stream"], ["initialize.not-required"]],
  [
    { versions: Revision.versions(Revision.known, "legacy"), quirks: [{ _tag: "EchoesAnyVersion" }] },
    links,
    ["initialize.echoes-unknown"]
  ],
  [old({ _tag: "RefusesOffer", listing: false }), links, ["initialize.no-counter-offer"]],
  [old({ _tag: "RefusesOffer", listing: true }), links, ["initialize.refuses-with-list"]],
  [old({ _tag: "CounterOffers", version: "2024-11-05" }), links, ["initialize.not-newest"]],
  [old({ _tag: "Omits", field: "serverInfo" }), links, ["initialize.incomplete"]],
  [old({ _tag: "Error", on: "call", code: -32000 }), ["http"], ["session.disowned"]],
  [dual({ _tag: "IgnoresVersionHeader" }), ["http"], ["header.unsupported", "header.malformed"]],
  [old({ _tag: "RequiresVersionHeader" }), ["http"], ["header.required"]],
  [old({ _tag: "Error", on: "early", code: -32000, status: 404 }), ["http"], ["session.missing"]],
  [old({ _tag: "ServesAnySession" }), ["http"], ["session.ended"]],
  [old({ _tag: "RefusesSession", status: 400 }), ["http"], ["session.ended"]],
  [modern({ _tag: "Banner" }), ["stream"], ["stdout.noise"]],
  [old({ _tag: "Banner" }), ["stream"], ["stdout.noise"]]
]

describe("a planted fault", () => {
  for (const [peer, vias, rules] of planted) {
    test.each(vias)(
      `${JSON.stringify(peer.quirks)} at ${peer.versions.join()} over %s gives ${rules.join()}`,
      async (via) => {
        const report = await check(peer, via)
        expect(broken(report).sort()).toEqual([...rules].sort())
        expect(report.revisions).toEqual(peer.versions.toSorted().reverse())
      }
    )
  }

  test("exists for every rule", () => {
    expect(new Set(planted.flatMap(([, , rules]) => rules))).toEqual(new Set(Check.rules.map(({ id }) => id)))
  })

  test("is reported with its exchange, its section in the server's own revision, and its fix", async () => {
    const { findings } = await check(legacy("2025-06-18", { _tag: "RefusesSession", status: 400 }), "http")
    expect(findings).toEqual([
      {
        rule: "session.ended",
        severity: "MUST",
        message: expect.stringContaining("404"),
        evidence: "tools/list in a session that DELETE has ended → HTTP 400, error -32001",
        spec: "2025-06-18/basic/transports#session-management",
        fix: expect.stringContaining("404 Not Found")
      }
    ])
  })

  test("is no fault in a revision that does not have the rule", async () => {
    const quirks: Array<ServerPeer.Quirk> = [{ _tag: "IgnoresVersionHeader" }, { _tag: "ServesAnySession" }]
    expect(broken(await check(legacy("2025-03-26", ...quirks), "http"))).toEqual(["session.ended"])
    expect(broken(await check(legacy("2024-11-05", ...quirks), "http"))).toEqual([])
  })

  test("counts only in the era or revision that mode names", async () => {
    const peer = dual(
      { _tag: "Omits", field: "resultType" },
      { _tag: "ServesAnySession" },
      { _tag: "IgnoresVersionHeader" }
    )
    expect(broken(await check(peer, "http", { mode: "modern" }))).toEqual(["result.untyped"])
    expect(broken(await check(peer, "http", { mode: "2025-03-26" }))).toEqual(["session.ended"])
  })
})

describe.each(links)("a released server over %s", (via) => {
  const findings: Record<Via, Record<string, Array<string>>> = {
    stream: {
      ...Object.fromEntries(
        ["1.0", "1.10", "1.13", "1.32", "1.32 stateless"].map((name) => [
          `typescript ${name}`,
          ["initialize.not-required"]
        ])
      ),
      "effect 4.2 modern": ["initialize.names-no-versions"]
    },
    http: {
      "typescript 1.0": ["initialize.not-required"],
      "python 1.9": ["session.ended"],
      "effect 4.2 modern": ["initialize.names-no-versions"]
    }
  }

  test.each(Object.entries(presets))("%s gets its revisions and its own findings only", async (name, peer) => {
    const report = await check(peer, via)
    expect(report.revisions).toEqual(peer.versions.toSorted().reverse())
    expect([broken(report), report.untested]).toEqual([findings[via][name] ?? [], []])
  })

  test.each(Object.entries(presets))(
    "%s gets no tool call, one connection at a time, and none left",
    async (_, peer) => {
      const host = ServerPeer.make(peer)
      const sent: Array<unknown> = []
      const sessions = new Set<string | undefined>()
      let [running, most] = [0, 0]
      const counted: Host = {
        http: host.http,
        accept: ({ send, incoming }) =>
          Effect.suspend(() => {
            most = Math.max(most, ++running)
            return host.accept({ send, incoming: Stream.map(incoming, (frame) => (sent.push(frame), frame)) })
          }).pipe(Effect.ensuring(Effect.sync(() => running--)))
      }
      const http = Link.http(host)
      const exchange: typeof http.exchange = (request) =>
        Effect.map(http.exchange(request), (reply) => {
          sent.push(request)
          if (request.method === "DELETE") sessions.delete(request.headers["mcp-session-id"])
          else if (reply.headers["mcp-session-id"]) sessions.add(reply.headers["mcp-session-id"])
          return reply
        })
      const left = await run(
        Effect.map(on(via === "stream" ? Link.stream(counted) : { ...http, exchange }), () => running + sessions.size)
      )
      expect([left, most]).toEqual([0, via === "stream" ? 1 : 0])
      expect(JSON.stringify(sent)).toContain("initialize")
      expect(JSON.stringify(sent)).not.toContain("tools/call")
    }
  )
})

describe("hosts", () => {
  const hosts = async (peer: ServerPeer.ServerPeer, via: Via) =>
    (await check(peer, via)).hosts.map(({ host, version, caveat }) => [host, version, caveat].join(" ").trim())

  test("each kind gets the best version that it can agree on, or none", async () => {
    expect(await hosts(dual(), "http")).toEqual(["legacy 2025-11-25", "dual-era 2026-07-28", "modern 2026-07-28"])
    expect(await hosts(modern(), "http")).toEqual(["legacy", "dual-era 2026-07-28", "modern 2026-07-28"])
    expect(await hosts(legacy("2025-06-18"), "stream")).toEqual(["legacy 2025-06-18", "dual-era 2025-06-18", "modern"])
  })

  test("a server that ignores the probe, dies of it or has only HTTP+SSE costs a host something", async () => {
    expect((await hosts(old({ _tag: "Silent", on: "probe" }), "stream"))[1]).toMatch(/probe has timed out/)
    expect((await hosts(old({ _tag: "Exits", on: "probe" }), "stream"))[1]).toMatch(/restarts/)
    expect((await hosts(old({ _tag: "SseOnly" }), "http"))[0]).toMatch(/HTTP\+SSE/)
  })

  test("a legacy server that turns dual-era hosts away is still surveyed", async () => {
    const peer = old({ _tag: "Error", on: "probe", code: -32020 })
    expect(await hosts(peer, "http")).toEqual(["legacy 2025-11-25", "dual-era", "modern"])
  })
})

describe("what proves nothing", () => {
  test.each([429, 503, 401, 404, 500])("status %i to every call leaves a rule untested, not broken", async (status) => {
    const report = await check(old({ _tag: "Status", on: "call", status }), "http")
    expect(report.findings).toEqual([])
    expect(report.untested).toContainEqual({
      rule: "header.malformed",
      evidence: expect.stringContaining(`HTTP ${status}`)
    })
  })

  test("a modern server that ignores initialize is waited for once, not once for each revision", async () => {
    const transport = Link.stream(ServerPeer.make(modern({ _tag: "Silent", on: "initialize" })))
    const [report, ms] = await run(Effect.all([on(transport), Clock.currentTimeMillis]))
    expect([report.revisions, report.findings, ms]).toEqual([["2026-07-28"], [], 33_000])
  })

  test("an offer that never reached the server fails the check instead of shortening the list", async () => {
    const peer = dual({ _tag: "Status", on: "initialize", status: 503 })
    expect(await failure(Link.http(ServerPeer.make(peer)))).toMatchObject({ _tag: "ConnectionFailed" })
  })

  test("a 401 fails with the challenge", async () => {
    const peer = dual({ _tag: "Status", on: "any", status: 401, headers: { "www-authenticate": "Bearer" } })
    expect(await failure(Link.http(ServerPeer.make(peer)))).toMatchObject({ _tag: "Unauthorized", challenge: "Bearer" })
  })

  test("a server that never starts fails with its last words, after two starts", async () => {
    const error = await failure(Link.stream(ServerPeer.make(dual({ _tag: "CrashesAtStart", times: 2 }))))
    expect(error.message).toContain("A setting is missing.")
  })

  test("a transport that opens only once is refused", async () => {
    const error = await failure(Link.stream(ServerPeer.make(dual()), { restartable: false }))
    expect(error.message).toMatch(/only once/)
  })

  test("a server of a later revision is listed, and not judged by ours", async () => {
    const report = await check({ versions: ["2027-03-01"], quirks: [{ _tag: "Omits", field: "resultType" }] }, "http")
    expect([report.revisions, report.findings]).toEqual([["2027-03-01"], []])
  })
})

test("a session that a server opens for a request that it refuses is ended too", async () => {
  const peer = old({ _tag: "Status", on: "probe", status: 400, headers: { "mcp-session-id": "unasked" } })
  const http = Link.http(ServerPeer.make(peer))
  const ended: Array<unknown> = []
  const exchange: typeof http.exchange = (request) => {
    if (request.method === "DELETE") ended.push(request.headers["mcp-session-id"])
    return http.exchange(request)
  }
  await run(on({ ...http, exchange }))
  expect(ended).toContain("unasked")
  expect(new Set(ended).size).toBe(ended.length)
})

test("evidence holds none of a server's own text that could be a credential", async () => {
  const host = ServerPeer.make(old({ _tag: "RefusesOffer", listing: false }))
  const talkative: Host = {
    http: host.http,
    accept: ({ incoming, send }) =>
      Effect.andThen(
        send("Using token: hunter2"),
        host.accept({ incoming, send: (text) => send(text.replace("Unsupported", "hunter2: unsupported")) })
      )
  }
  const { findings } = await run(on(Link.stream(talkative)))
  expect(findings.map(({ evidence }) => evidence)).toEqual([
    "initialize offering 2099-01-01 → error -32602",
    'a line of 20 characters that starts with "Using token"'
  ])
})

test("docs/check.md has the rules as the code has them", async () => {
  const table = [
    "| Rule | Level | Exchange | Finding | Fix | Since |",
    "| --- | --- | --- | --- | --- | --- |",
    ...Check.rules.map(({ id, severity, exchange, message, fix, spec, field }) => {
      const link = `[${spec.split("/")[0]}](https://modelcontextprotocol.io/specification/${spec})`
      const words = [exchange, field === undefined ? message : `${message} ${field}`, fix].join(" | ")
      return `| \`${id}\` | ${severity} | ${words.replaceAll(/_meta\S*(?<![.,])/g, "`$&`")} | ${link} |`
    })
  ]
  const page = readFileSync(new URL("../docs/check.md", import.meta.url), "utf8")
  const [prose, generated] = page.split(/(?<=<!-- generated: rules -->\n)/)
  expect(generated).toBeDefined()
  await expect(`${prose}\n${table.join("\n")}\n`).toMatchFileSnapshot("../docs/check.md")
})
