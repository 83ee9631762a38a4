/** Every rule of `check-client`, on virtual time. The node package's tests have the real processes, pipes and ports. */
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as References from "effect/References"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { Transport } from "mcp-negotiate"
import { ClientPeer, Laws, Link, Simulation, Subject, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"
import { check, type Report } from "../../src/check/Check.ts"
import type { Stage, Transport as Name } from "../../src/check/Play.ts"
import { agrees, rules, untestable } from "../../src/check/Rules.ts"
import * as Situations from "../../src/check/Situations.ts"

type Bend = (text: string) => string
const swap = (from: string | RegExp, to: string) => (text: string) => text.replace(from, to)

/** A client: by default ours, which `says` and `hears` make faulty by changing the text that it sends and receives. */
interface Suspect {
  readonly subject?: Subject.ClientSubject
  readonly peer?: ClientPeer.ClientPeer
  readonly says?: Bend
  readonly hears?: Bend
  readonly calling?: (call: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>
  readonly faults?: () => ReadonlyArray<Link.Fault>
  readonly on?: ReadonlyArray<Name>
  readonly timeoutMs?: number
}

const bendWhole = <A extends { readonly body?: unknown }>({ body, ...head }: A, bend: Bend): A => {
  const [line, rest] = bend(`${JSON.stringify(head)}\n${typeof body === "string" ? body : ""}`).split("\n")
  return { ...JSON.parse(line!), body: typeof body === "string" ? rest : body }
}

const bent = (link: Transport, { says = String, hears = String }: Suspect): Transport =>
  link.kind === "exchange"
    ? { ...link, exchange: (out) => Effect.map(link.exchange(bendWhole(out, says)), (it) => bendWhole(it, hears)) }
    : {
        ...link,
        open: (limits) =>
          Effect.map(link.open(limits), ({ send, incoming }) => ({
            send: (text) => Effect.forEach(says(text).split("\n"), send, { discard: true }),
            incoming: Stream.map(incoming, (frame) => (typeof frame === "string" ? hears(frame) : frame))
          }))
      }

const checking = (suspect: Suspect) => {
  const { subject = Subject.client(), peer = ClientPeer.dual(), calling = (call) => call, faults } = suspect
  const launch: Stage<never>["launch"] = (name, host) =>
    subject.start({ ...peer, probeTimeoutMs: 3000, deadlineMs: 120_000, timeoutMs: 600_000 }).pipe(
      Effect.flatMap(({ call }) => calling(Effect.suspend(() => call("marco")))),
      Effect.provideService(
        Transport,
        bent((name === "stdio" ? Link.stream : Link.http)(host, { faults: faults?.() }), suspect)
      ),
      Effect.scoped,
      Effect.matchCause({ onSuccess: () => 0, onFailure: () => 1 }),
      Effect.provideService(References.MinimumLogLevel, "None"),
      Effect.forkScoped,
      Effect.map((fiber) => ({ exit: Fiber.join(fiber), stderr: () => "its log" }))
    )
  const stage = { launch, starting: Semaphore.makeUnsafe(2), timeoutMs: suspect.timeoutMs ?? 20_000 }
  return VirtualTime.run(check(stage, suspect.on ?? ["stdio", "http"]))
}

const reportOn = (suspect: Suspect) => Effect.runPromise(checking(suspect))
const names = (rows: Report["untested"]) => rows.map(({ rule }) => rule)
const legacy = ClientPeer.legacy()

const keepsSession = (): Bend => {
  let kept = ""
  return (text) => {
    const session = /"mcp-session-id":"[^"]*",?/.exec(text)?.[0].replace(/,?$/, ",")
    if (session !== undefined) kept = text.includes("tools/call") ? session : kept
    return text.includes('"initialize"') ? text.replace('"headers":{', `"headers":{${kept}`) : text
  }
}

const initialized = '{"jsonrpc":"2.0","method":"notifications/initialized"}'

/** Each mistake, and exactly the rules that name it. */
const mistakes: ReadonlyArray<readonly [string, Suspect, ReadonlyArray<string>]> = [
  [
    "falls back only on -32601",
    { hears: swap(/"code":-(32602|32000)/, '"code":-32021') },
    ["fallback.one-code", "fallback.one-refusal"]
  ],
  [
    "gives up on silence",
    { subject: Subject.client({ deadline: 2900 }), on: ["stdio"] },
    ["fallback.not-on-silence", "probe.late-answer"]
  ],
  [
    "falls back only on a 400 with an error in it",
    { hears: swap(/"status":400(.*\n)$/, '"status":401$1'), on: ["http"] },
    ["fallback.one-refusal"]
  ],
  [
    "gives up on a 404 in plain text",
    { hears: swap(/"status":404(.*\n[^{])/, '"status":401$1'), on: ["http"] },
    ["fallback.one-refusal"]
  ],
  ["waits a minute for its probe", { subject: Subject.client({ probeTimeout: 60_000 }) }, ["fallback.still-waiting"]],
  [
    "falls back on -32022",
    { hears: swap(/"code":-32022.*/, '"code":-32601,"message":""}}') },
    ["fallback.modern-error", "fallback.modern-400"]
  ],
  ["falls back on 503", { hears: swap('"status":503', '"status":400'), on: ["http"] }, ["fallback.transient"]],
  ["prefers a listed legacy version", { hears: swap('"2026-07-28","2025', '"2025') }, ["fallback.needless"]],
  ["sends no probe", { peer: { ...ClientPeer.dual(), opening: "lazy" } }, ["probe.missing"]],
  [
    "does only what the specification spells out",
    { subject: Subject.simulatedClient(), on: ["stdio"] },
    ["fallback.no-restart", "probe.late-answer"]
  ],
  ["gives up on -32022", { hears: swap('["2026-07-28"],"requested":"2026-07-28"', "[]") }, ["version.no-retry"]],
  ["uses any listed version", { peer: { versions: ["2099-01-01", "2026-07-28"] } }, ["version.unspoken"]],
  [
    "overlooks listed legacy versions",
    { hears: swap(/"supported":\["2025[^\]]*/, '"supported":[') },
    ["version.legacy-list"]
  ],
  [
    "trusts the list",
    {
      subject: Subject.simulatedClient({ _tag: "TrustsTheList" }),
      peer: legacy,
      says: swap(/2026-07-28/g, "2025-11-25"),
      on: ["stdio"]
    },
    ["version.trusts-list"]
  ],
  ["declares no capabilities", { says: swap("/clientCapabilities", "/other") }, ["meta.incomplete"]],
  ["sends no Mcp-Name", { says: swap('"mcp-name"', '"other"') }, ["headers.differ"]],
  [
    "skips the handshake",
    { subject: Subject.simulatedClient({ _tag: "SkipsHandshake" }), peer: legacy },
    ["initialize.missing"]
  ],
  ["does not name itself", { says: swap('"clientInfo"', '"other"') }, ["initialize.incomplete"]],
  ["offers no version", { says: swap('"protocolVersion"', '"other"') }, ["initialize.incomplete"]],
  [
    "is legacy and offers no version",
    { peer: legacy, says: swap('"protocolVersion"', '"other"') },
    ["initialize.incomplete"]
  ],
  [
    "offers an old version",
    { peer: legacy, says: swap('"protocolVersion":"2025-11-25"', '"protocolVersion":"2025-06-18"') },
    ["initialize.not-newest"]
  ],
  [
    "offers its oldest version",
    {
      peer: { versions: [...legacy.versions, "2024-10-07"] },
      says: swap('"protocolVersion":"2025-11-25"', '"protocolVersion":"2024-10-07"')
    },
    ["initialize.not-newest"]
  ],
  ["accepts any counter-offer", { hears: swap("2024-01-01", "2025-11-25") }, ["initialize.accepts-unknown"]],
  ["skips initialized", { says: swap("notifications/initialized", "notifications/other") }, ["initialized.missing"]],
  [
    "sends initialized after its call",
    {
      peer: legacy,
      on: ["stdio"],
      says: (text) => (text.includes("tools/call") ? `${text}\n${initialized}` : text.replace("/initialized", "/other"))
    },
    ["initialized.late"]
  ],
  ["sends no version header", { says: swap('"mcp-protocol-version":"2025', '"other":"2025') }, ["header.missing"]],
  [
    "sends its own version as the header",
    { says: swap('-version":"2025-06-18"', '-version":"2025-03-26"') },
    ["header.not-agreed"]
  ],
  ["sends no session id", { says: swap('"mcp-session-id"', '"other"') }, ["session.missing"]],
  [
    "keeps the session id for initialize",
    { peer: legacy, says: keepsSession(), on: ["http"] },
    ["session.in-initialize"]
  ],
  [
    "retries in a lost session",
    { peer: legacy, hears: swap('"status":404', '"status":429') },
    ["session.reused", "session.lost-call"]
  ],
  ["fails on a lost session", { peer: legacy, hears: swap('"status":404', '"status":500') }, ["session.lost-call"]],
  ["retries every failure", { calling: Effect.retry({ times: 1 }) }, ["call.resent-after-error", "call.ran-twice"]],
  ["retries a 504", { hears: swap('"status":504', '"status":429'), on: ["http"] }, ["call.ran-twice"]],
  ["ignores Retry-After", { hears: swap('"retry-after"', '"other"') }, ["retry-after.ignored"]],
  [
    "chokes on a banner",
    { peer: legacy, hears: (text) => (text === "Server ready" ? JSON.parse(text) : text) },
    ["stdout.noise"]
  ],
  ["hangs on a failure", { calling: Effect.catch(() => Effect.never) }, ["call.hangs"]],
  ["cannot read a modern result", { hears: swap('"complete","content"', '"other","content"') }, ["call.fails"]]
]

describe("a client that", () => {
  it.for(mistakes)("%s is told so, and blamed for nothing else", async ([, suspect, expected]) => {
    expect(names((await reportOn(suspect)).findings)).toEqual(expected)
  })
})

it("every rule names one of those mistakes, and every law of a client has a rule or is said to be untestable", () => {
  expect(new Set(mistakes.flatMap(([, , expected]) => expected))).toEqual(new Set(rules.map(({ rule }) => rule)))
  expect(new Set([...rules, ...untestable].map(({ law }) => law))).toEqual(new Set(Laws.client.map(({ name }) => name)))
})

const gettingPast = ["legacy", "legacy list", "silence", "exit", "slow start", "banner", "lost session"]

it.for(Situations.field.filter(({ topic }) => gettingPast.includes(topic)))(
  "a call is owed its answer from: $title",
  async ({ server, only }) => {
    for (const link of only === "http" ? ["http"] : only === "stdio" ? ["stream"] : ["stream", "http"]) {
      const run = await Effect.runPromise(Simulation.run({ link, client: ClientPeer.dual(), server }))
      expect(Laws.client.find(({ name }) => name === agrees)!.applies!(run), link).toBe(true)
    }
  }
)

describe("no blame", () => {
  it.for([
    ClientPeer.dual(),
    ClientPeer.modern(),
    legacy,
    ClientPeer.legacy("2024-11-05"),
    { versions: ["2025-06-18"] }
  ])("falls on a correct client of $versions, which are the revisions reported", async (peer) => {
    expect(await reportOn({ peer })).toMatchObject({ revisions: peer.versions, findings: [] })
  })

  it("falls on a client for a header that its revision does not have", async () => {
    const { findings, untested } = await reportOn({
      peer: ClientPeer.legacy("2025-03-26"),
      says: swap('"mcp-protocol-version"', '"other"')
    })
    expect(findings).toEqual([])
    expect(names(untested)).toContain("header.missing")
  })

  it("falls on a client for what it offers, even if that is no date", async () => {
    const says = swap('"protocolVersion":"2025-11-25"', '"protocolVersion":"DRAFT"')
    expect((await reportOn({ peer: legacy, says })).findings).toEqual([])
  })

  it("falls on a client whose probe timed out while a modern error was on its way", async () => {
    let launches = 0
    await reportOn({ on: ["stdio"], faults: () => (launches++, []) })
    const late: Link.Fault = { _tag: "Delay", to: "client", nth: 0, ms: 3500 }
    const { findings, untested } = await reportOn({ on: ["stdio"], faults: () => (launches-- > 0 ? [late] : []) })
    expect(findings).toEqual([])
    expect(untested).toContainEqual({
      rule: "fallback.modern-error",
      evidence: expect.stringContaining("played again")
    })
  })

  it("falls on a client that sends initialize before its probe is answered", async () => {
    const initialize = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "eager", version: "1" } }
    const eager = JSON.stringify({ jsonrpc: "2.0", id: "eager", method: "initialize", params: initialize })
    const says = (text: string) => (text.includes("server/discover") ? `${text}\n${eager}` : text)
    const { findings, untested } = await reportOn({ on: ["stdio"], says })
    expect(findings).toEqual([])
    expect(untested).toContainEqual({
      rule: "fallback.one-code",
      evidence: expect.stringContaining("before its probe")
    })
  })

  it("falls on a client that a short timeout stops", async () => {
    const { findings, untested } = await reportOn({ timeoutMs: 1000 })
    expect(findings).toEqual([])
    expect(untested).toContainEqual({ rule: "fallback.still-waiting", evidence: expect.stringContaining("--timeout") })
  })
})

it("a rule that one doubtful scenario breaks is untested, though the others keep it", async () => {
  const subject = Subject.simulatedClient({ _tag: "FallsBackOnlyOn", code: -32601 })
  const calling: Suspect["calling"] = Effect.catch(() => Effect.never)
  const { findings, untested } = await reportOn({ subject, calling, on: ["stdio"], timeoutMs: 1000 })
  expect(findings).toEqual([])
  expect(untested).toContainEqual({ rule: "fallback.one-code", evidence: expect.stringContaining("--timeout") })
})

it("a client that retries without end is stopped long before the timeout", async () => {
  const calling: Suspect["calling"] = (call) => Effect.eventually(Effect.delay(call, 1))
  const { findings } = await reportOn({ peer: legacy, on: ["http"], calling })
  expect(findings).toContainEqual(
    expect.objectContaining({ rule: "call.hangs", evidence: expect.stringContaining("without end") })
  )
})

it("a client that never gets the result is an error, not a client with no findings", async () => {
  const failure = await Effect.runPromise(Effect.flip(checking({ says: swap("marco", "polo") })))
  expect(failure).toMatchObject({ _tag: "NoResult", message: expect.stringMatching(/stdio[^]*its log[^]*http/) })
})

it("the manual's table of rules is fresh", async () => {
  const rows = rules.map(({ rule, severity, era = "any", transport = "both", message, fix, spec }) => {
    const level = `[${severity}](https://modelcontextprotocol.io/specification/${spec})`
    return `| \`${rule}\` | ${level} | ${era === "both" ? "dual-era" : era} | ${transport} | ${message} | ${fix} |`
  })
  const table = [
    "| Rule | Level | Client | Transport | Finding | Fix |",
    "| --- | --- | --- | --- | --- | --- |",
    ...rows
  ]
  const page = "../../../../docs/check-client.md"
  const [prose, generated] = readFileSync(new URL(page, import.meta.url), "utf8").split(
    /(?<=<!-- generated: rules -->\n)/
  )
  expect(generated).toBeDefined()
  await expect(`${prose}\n${table.join("\n")}\n`).toMatchFileSnapshot(page)
})
