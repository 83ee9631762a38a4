/** Every rule of the client's machines, end to end on virtual time: once by name, and again by chance. */
import * as Effect from "effect/Effect"
import { Call, Detection } from "mcp-negotiate/machines"
import { ClientPeer, Laws, type Link, ServerPeer, Simulation, Subject, Transcript } from "mcp-negotiate/testkit"
import { beforeEach, describe, expect, it, vi } from "vitest"
import {
  dual,
  expectBiting,
  future,
  http,
  ids,
  L,
  legacy,
  M,
  modern,
  presets,
  type Row,
  stream,
  violations
} from "./Rig.ts"

const fired = vi.hoisted(() => new Set<string>())
vi.mock(import("../../../core/src/machines/Rule.ts"), async (original) => {
  const module = await original()
  const firstMatch: typeof module.firstMatch = (rules, input) => {
    const rule = module.firstMatch(rules, input)
    fired.add(rule.id)
    return rule
  }
  return { ...module, firstMatch }
})
beforeEach(() => fired.clear())

type Moment = Extract<ServerPeer.Quirk, { on: unknown }>["on"]
const status = (on: Moment, status: number, times?: number, rest = {}): ServerPeer.Quirk => ({
  _tag: "Status",
  on,
  status,
  times,
  ...rest
})
const error = (on: Moment, code: number, times?: number, rest = {}): ServerPeer.Quirk => ({
  _tag: "Error",
  on,
  code,
  times,
  ...rest
})
const fails = (status: number, code: number) => error("call", code, 1, { status, afterRunning: true })
const listing = (...supported: Array<string>) => ({ data: { supported } })
const fault = (_tag: "Drop" | "Reorder", to: "client" | "server", nth: number) => ({ faults: [{ _tag, to, nth }] })
const close = (nth: number, as: "unreachable" | "opaque") => ({
  faults: [{ _tag: "Close", to: "server", nth, as }] satisfies Array<Link.Fault>
})
const slow: ServerPeer.Quirk = { _tag: "SlowStart", ms: 4500 }
const empty = (on: Moment): ServerPeer.Quirk => ({ _tag: "Silent", on, streams: true })
const late = (probeMs: number): ServerPeer.Quirk => ({ _tag: "StreamsReplies", probeMs })
const page = { headers: { "content-type": "text/html" }, body: "<p>Sign in" }
const broken = { body: '{"jsonrpc":"2.0","id":1,"result":7}' }
const lazy = { client: { ...ClientPeer.dual(), opening: "lazy" } } as const
const pinned = { client: { versions: [M], opening: "pinned" } } as const
const ahead = { client: { versions: [future, M, L] } }
const twice = { rounds: [1, 1] }
const becomes = (...versions: Array<string>): ServerPeer.Quirk => ({ _tag: "Redeploys", after: 1, versions })
const sticky = (strict: boolean): ServerPeer.ServerPeer => ({
  versions: [future, L],
  quirks: [
    { _tag: "Sticks", strict },
    { _tag: "Lists", versions: [future, L] }
  ]
})

// oxfmt-ignore
const clientRows: Array<Row> = [
  ["start.legacy", "a legacy client never probes", stream(dual({ _tag: "Exits", on: "probe" }), { client: ClientPeer.legacy(), restartable: false }), L],
  ["start.known-modern", "a stored modern verdict skips the probe", http(dual(status("probe", 400)), { stored: M }), M],
  ["start.stored-legacy", "a stored legacy verdict skips the probe", http(dual(), { stored: L }), L],
  ["start.assume", "a lazy client opens with its call", http(dual(status("probe", 400)), lazy), M],
  ["start.probe probe.discovered call.result", "two dual-era peers meet in the modern era", stream(dual()), M],
  ["exchange.headerless", "a CORS list older than the version header is no obstacle", http(ServerPeer.legacy("2025-03-26"), close(2, "opaque")), "2025-03-26"],
  ["exchange.unreachable", "but a revision that requires the header does not go without it", http(legacy(), close(2, "opaque")), /^ConnectionFailed.*CORS/],
  ["exchange.unreachable", "a refused connection fails at once", http(dual(), close(0, "unreachable")), /^ConnectionFailed.*refused/],
  ["exchange.transient timer.backoff", "a 429 does not downgrade a server", http(dual(status("probe", 429, 2))), M],
  ["probe.retry exchange.transient", "an opaque failure is no CORS refusal once a probe has been answered", http(dual(error("probe", -32022, 1, listing(M))), close(1, "opaque")), M],
  ["exchange.unavailable", "a lasting 503 fails", http(dual(status("probe", 503))), /^ConnectionFailed.*503/],
  ["exchange.denied", "a 401 without credentials gives the challenge", http(dual(status("probe", 401, 1, { headers: { "www-authenticate": "Bearer" } }))), /^Unauthorized.*Bearer/],
  ["exchange.unreadable", "a broken answer to initialize is named", http(legacy(status("initialize", 200, 1, broken))), /^ProtocolViolation.*could not be read/],
  ["exchange.not-mcp", "a web page is named by its type", http(dual(status("probe", 200, 1, page))), /^ProtocolViolation.*text\/html/],
  ["probe.discovered", "a redirect on the same origin is followed", http(dual(status("probe", 307, 1, { headers: { location: "/mcp" } }))), M],
  ["probe.discovered", "a reply belongs to its POST, whatever its id and type", http(dual({ _tag: "MislabelsReplies" })), M],
  ["probe.discovered", "a reply stream is left at its response", http(dual({ _tag: "StreamsReplies", leftOpen: true })), M],
  ["probe.discovered", "a banner and split bytes change nothing", stream(dual({ _tag: "Banner" }), { faults: [{ _tag: "Split", to: "client", nth: 1, size: 1 }] }), M],
  ["probe.retry", "-32022 leads to a listed version", stream(dual(), ahead), M],
  ["probe.retry", "even the version just refused gets one more try", stream(dual(error("probe", -32022, 1, listing(M)))), M],
  ["probe.refuses-its-own", "a server that refuses what it lists is not downgraded", stream(dual(error("probe", -32022, 9, listing(M)))), /^VersionMismatch.*refused each/],
  ["probe.lists-legacy", "a list of legacy versions leads to the handshake", http(presets["effect 4.2 legacy"]), L],
  ["probe.nothing-mutual", "nothing mutual names both lists", stream({ versions: [future, L], quirks: [] }), /^VersionMismatch.*2027-01-15.*2026-07-28/],
  ["probe.modern-refusal", "-32020 blames the headers", http(dual(error("probe", -32020))), /^RpcError.*proxy/],
  ["probe.modern-refusal", "-32021 blames the capabilities", stream(dual(error("probe", -32021))), /^RpcError.*capabilities/],
  ["probe.inconclusive", "after a 500, initialize decides", http(legacy(status("probe", 500))), L],
  ["probe.inconclusive", "after a CORS failure, initialize decides", http(legacy(), close(0, "opaque")), L],
  ["probe.inconclusive", "after a 403 with credentials, initialize decides", http(legacy(status("probe", 403)), { credentials: true }), L],
  ["probe.legacy initialize.accepted", "any other error falls back, whatever its id", stream(legacy(error("probe", 7, 1, { id: null }))), L],
  ["probe.legacy initialized.delivered", "an empty 200 falls back", http(legacy(status("probe", 200))), L],
  ["probe.broken", "a server that has been modern is not downgraded", stream(dual(error("probe", -32022, 1, listing(M)), error("probe", -32601))), /^ProtocolViolation/],
  ["probe.not-modern", "a modern client says that the server is legacy", stream(legacy(), { client: ClientPeer.modern() }), /^VersionMismatch.*legacy server/],
  ["overheard.listed", "a slow call's list settles it, whatever the probe gets", stream(dual(slow, { _tag: "Result", on: "probe", result: {} }), { client: { ...ahead.client, opening: "lazy" } }), M],
  ["overheard.listed", "even silence", stream(dual(slow, { _tag: "Silent", on: "probe" }), { client: { ...ahead.client, opening: "lazy" } }), M],
  ["call.unexplained", "an error whose control has its version refused may still be a handler's", stream(dual(error("early", -32601, 1)), { client: { ...ahead.client, opening: "lazy" }, rounds: [3] }), /^RpcError.*then refused.*2026-07-28/, M, M],
  ["overheard.modern", "a slow call's modern error holds back initialize", stream(dual(slow, error("call", -32021, 1)), { ...lazy, ...twice, faults: [{ _tag: "Delay", to: "client", nth: 1, ms: 10_000 }] }), /^RpcError/, M],
  ["race.late-modern race.probe-wins", "a late discover result still wins", stream(modern(slow)), M],
  ["race.late-legacy", "a late refusal lets the handshake go on", stream(legacy(slow)), L],
  ["race.initialize-first race.handshake-wins", "answers out of order give the same verdict", stream(legacy(slow), fault("Reorder", "client", 0)), L],
  ["race.both-restart", "a slow server that sticks to legacy is restarted", stream(dual(slow, { _tag: "Sticks" })), M],
  ["race.both-keep", "the legacy session is kept when it cannot be", stream(dual(slow, { _tag: "Sticks" }), { restartable: false }), L],
  ["initialize.unspoken", "a counter-offer that we do not speak is named", stream(ServerPeer.legacy("2024-11-05"), { client: { versions: [L] } }), /^VersionMismatch.*2024-11-05.*2025-11-25/],
  ["initialize.modern", "a modern refusal of initialize leads back to the probe", stream(modern({ _tag: "CrashesAtStart", times: 1 })), M],
  ["initialize.stuck", "a process that a lazy call has made modern is replaced", stream(sticky(false), lazy), L],
  ["initialize.stuck", "so is one that the probe has", stream(sticky(true)), L],
  ["initialize.nothing-mutual", "and one that cannot be is reported", stream(sticky(true), { restartable: false }), /^VersionMismatch.*refused each one/],
  ["initialize.step-down", "a refused offer is followed by a listed one", stream(ServerPeer.legacy("2025-03-26", { _tag: "RefusesOffer", listing: true })), "2025-03-26"],
  ["initialize.step-down", "or by each older one in turn", http(ServerPeer.legacy("2024-11-05", { _tag: "RefusesOffer", listing: false })), "2024-11-05"],
  ["initialize.stale", "a stale stored verdict is forgotten", stream(modern(error("initialize", -32601)), { stored: L }), M],
  ["initialize.nothing-mutual", "a legacy client is told a modern server's versions", http(modern(), { client: ClientPeer.legacy() }), /^VersionMismatch.*2026-07-28.*2025-11-25/],
  ["initialize.try-sse", "HTTP+SSE is the last fallback", http(presets["typescript 1.0"]), "2024-11-05"],
  ["initialize.refused", "any other refusal is reported", stream(legacy(error("initialize", -32603))), /^ProtocolViolation.*-32603/],
  ["timer.sse-silent", "a silent event stream reports the first error", http(legacy(status("initialize", 404)), fault("Drop", "server", 2)), /^ConnectionFailed.*404/],
  ["timer.deadline", "silence ends at the deadline", stream(dual({ _tag: "Silent", on: "any" })), /^TimedOut.*120 s.*framing/],
  ["stream.garbled timer.garbled", "results that all have id 0 are named", stream(dual({ _tag: "Result", on: "any", result: {}, id: 0 })), /^TimedOut.*id "0"/],
  ["timer.stream-silent timer.linger", "silence on a stream falls back", stream(legacy({ _tag: "Silent", on: "probe" })), L],
  ["timer.initialized-silent", "an unanswered notifications/initialized is no obstacle", http(legacy(), fault("Drop", "client", 2)), L],
  ["timer.http-silent", "silence on HTTP does not downgrade a server", http(dual({ _tag: "Silent", on: "probe", times: 2 })), M],
  ["timer.empty race.initialize-first", "after an empty event stream, initialize decides", http(legacy(empty("probe"))), L],
  ["timer.http-silent probe.discovered", "but a stream that is slow to fill does not downgrade a server", http(dual(late(8000))), M],
  ["race.http-refused race.http-modern", "and a slower modern server is waited for when it refuses initialize", http(modern(late(20_000), error("initialize", -32600))), M],
  ["race.http-other", "a late refusal of the probe leaves it to initialize", http(legacy(error("probe", -32601, undefined, { status: 200 }), late(9100))), L],
  ["timer.empty-gone", "an empty stream is named if initialize gets no answer either", http(legacy(empty("any"))), /^TimedOut.*or initialize.*open and empty/],
  ["timer.empty-gone", "and to a modern client", http(legacy(empty("probe")), { client: ClientPeer.modern() }), /^TimedOut.*open and empty.*mode auto/],
  ["timer.http-gone", "lasting silence on HTTP fails", http(dual({ _tag: "Silent", on: "probe" })), /^TimedOut.*4 tries/],
  ["closed.denied", "an event stream that wants credentials says so", http(legacy({ _tag: "SseOnly", guarded: true })), /^Unauthorized.*401.*Bearer/],
  ["closed.sse", "a refused event stream reports the first error", http(legacy(status("initialize", 404))), /^ConnectionFailed.*404/],
  ["closed.unreachable", "a command that cannot start fails at once", stream(dual(), close(0, "unreachable")), /^ConnectionFailed.*refused/],
  ["race.probe-wins probe.nothing-mutual", "a refusal names the versions though the server hangs up after it", stream({ versions: [future], quirks: [slow] }, { faults: [{ _tag: "Close", to: "client", nth: 1 }], restartable: false }), /^VersionMismatch.*2027-01-15.*2026-07-28/],
  ["closed.restart-modern", "a modern client restarts with a probe", stream(dual({ _tag: "CrashesAtStart", times: 1 }), { client: ClientPeer.modern() }), M],
  ["closed.restart-legacy", "a server that dies after the probe gets initialize first", stream(presets["python 1.4"]), "2024-11-05"],
  ["closed.gone", "a second exit gives the code and stderr", stream(dual({ _tag: "CrashesAtStart" })), /^ConnectionFailed.*code 3[^]*setting is missing/],
  ["call.no-result-type", "a result with no resultType is delivered, and the verdict checked", stream(legacy({ _tag: "RunsUninitialized" }), { ...lazy, ...twice }), M, L],
  ["call.unreachable", "a call that was not sent says so", http(dual(), { ...close(1, "unreachable"), ...twice }), /^ConnectionFailed/, M],
  ["call.unreadable", "a broken answer to a call is named", http(dual(status("call", 200, 1, broken))), /^ProtocolViolation.*could not be read/],
  ["call.denied", "a 403 to a call is typed", http(dual(status("call", 403))), /^Unauthorized/],
  ["call.throttled", "a throttled call is sent again", http(dual(status("call", 429, 2))), M],
  ["call.unavailable", "but not for ever", http(dual(status("call", 429))), /^ConnectionFailed.*429/],
  ["call.not-mcp", "a web page in answer to a call is named", http(dual(status("call", 200, 1, page))), /^ProtocolViolation.*text\/html/],
  ["call.lost", "a lost call is not repeated, and the next restarts the server", stream(dual({ _tag: "Exits", on: "call", times: 1, afterRunning: true }), twice), /^OutcomeUnknown/, M],
  ["call.retry start.known-modern", "and the server is then known to be modern, however long the call takes", stream(dual(), { client: { ...ahead.client, opening: "lazy" }, faults: [{ _tag: "Delay", to: "server", nth: 1, ms: 10_000 }] }), M],
  ["call.nothing-mutual", "one call's refusal keeps the slow ones beside it from falling back", stream(dual(), { client: { versions: [future, L], opening: "lazy" }, rounds: [2], faults: [{ _tag: "Delay", to: "server", nth: 1, ms: 10_000 }] }), /^VersionMismatch/, /^VersionMismatch/],
  ["call.retry", "a lazy call is sent again at a listed version", http(dual(), { client: { ...ahead.client, opening: "lazy" } }), M],
  ["call.lists-legacy start.shown-legacy", "or after a handshake, if only legacy ones are listed", http(presets["effect 4.2 legacy"], lazy), L],
  ["call.nothing-mutual", "a pinned call names both lists", stream({ versions: [future], quirks: [] }, pinned), /^VersionMismatch.*2027-01-15.*2026-07-28/],
  ["call.relist", "-32020 to a tool call is corrected once", http(dual(error("call", -32020, 1))), M],
  ["call.modern-refusal", "-32021 to a call reaches the caller", stream(dual(error("call", -32021))), /^RpcError/],
  ["call.pinned", "a pinned client says that the server may be legacy", stream(legacy(), pinned), /pinned to 2026-07-28.*legacy server/],
  ["call.lazy-refused", "a refused lazy opening falls back", http(legacy(), lazy), L],
  ["call.contradicted", "a lost session is opened again", http(legacy({ _tag: "LosesSession", after: 1 }), twice), L, L],
  ["call.contradicted", "so is one that is refused with 400", http(legacy({ _tag: "LosesSession", after: 1 }, { _tag: "RefusesSession", status: 400 }), twice), L, L],
  ["call.contradicted", "a rollback to legacy is followed", http(modern(becomes(L)), twice), M, L],
  ["call.contradicted", "an upgrade behind a live stream is followed", stream(legacy({ _tag: "Redeploys", after: 1, versions: [M], live: true }), twice), L, M],
  ["call.silent", "a lazy call that is ignored is not repeated, and the next one is legacy", stream(legacy({ _tag: "Silent", on: "early" }), { ...lazy, ...twice }), /^OutcomeUnknown/, L],
  ["call.silent", "and if the probe then fails, the call says why", stream({ versions: [future], quirks: [{ _tag: "Silent", on: "call" }] }, lazy), /^OutcomeUnknown.*2027-01-15/],
  ["call.header-mismatch", "a second -32020 blames the headers", http(dual(error("call", -32020))), /^RpcError.*proxy/],
  ["call.refused", "a call is sent again only once", http(legacy(status("call", 404))), /^ConnectionFailed.*404/],
  ["call.lost", "a 413 is no proof", http(dual(status("call", 413))), /^OutcomeUnknown.*413/],
  ["call.control call.error", "a handler's error under 429 reaches the caller", http(dual(fails(429, -32603)), twice), /^RpcError/, M],
  ["call.control call.error", "so does one under 403", http(dual(fails(403, -32603))), /^RpcError/],
  ["call.control call.error", "and one under 400 that speaks of a session", http(legacy(fails(400, -32000)), twice), /^RpcError/, L],
  ["call.error", "and a legacy handler's -32022", stream(legacy(fails(200, -32022))), /^RpcError/],
  ["call.control call.error", "a lazy call that a lax legacy server ran is not sent again", stream(legacy({ _tag: "RunsUninitialized" }, fails(200, -32602)), { ...lazy, ...twice }), /^RpcError/, L],
  ["call.control call.suspect", "one that a strict server refused is", stream(legacy(), { ...lazy, rounds: [3] }), L, L, L],
  ["call.silent call.suspect", "even if the server starts so slowly that initialize is out by then", stream(legacy({ _tag: "SlowStart", ms: 20_000 }), lazy), L],
  ["control.slow call.suspect", "or answers the control late", stream(legacy(), { ...lazy, faults: [{ _tag: "Delay", to: "client", nth: 1, ms: 10_000 }] }), L],
  ["control.silent call.unexplained", "a control that is lost proves nothing", http(legacy(error("early", -32600)), { ...lazy, ...twice, ...fault("Drop", "server", 1) }), /^RpcError/, L],
  ["call.suspect", "an error with no id on a stream is proof if the version changes", stream(legacy(error("early", -32600, undefined, { id: null })), { ...lazy, rounds: [3] }), L, L, L],
  ["call.suspect send.unchanged", "a control that is refused alike is no proof if the version stays", stream(dual(error("call", -32602)), lazy), /^RpcError/],
  ["call.control call.suspect", "a lost session is opened again though its refusal has the id", http(legacy({ _tag: "LosesSession", after: 1 }, { _tag: "RefusesSession", id: "own", code: -32603 }), { rounds: [1, 3] }), L, L, L, L],
  ["answer.pending", "when a call and the probe are refused at once, the probe's list is reported too", stream({ versions: [future], quirks: [slow, error("probe", -32022, undefined, listing(L))] }, { client: ClientPeer.modern(), stored: M }), /^VersionMismatch.*2025-11-25.*2026-07-28/],
  ["answer.pending", "even if the call's refusal has none", stream({ versions: [future], quirks: [slow, error("early", -32022, 1)] }, { client: { versions: [M], opening: "lazy" } }), /^VersionMismatch.*2027-01-15.*2026-07-28/],
  ["answer.pending", "and the call's own if the server then hangs up", stream({ versions: [future], quirks: [slow] }, { ...lazy, restartable: false, faults: [{ _tag: "Close", to: "client", nth: 1 }] }), /^VersionMismatch.*2027-01-15.*2026-07-28/],
  ["answer.pending", "a call's own error comes with the reason why the probe beside it failed", stream({ versions: [future], quirks: [slow, error("call", -32020)] }, lazy), /^RpcError.*-32020.*2027-01-15/],
  ["call.lost", "an error with no id is pinned on no call when the stream then ends", stream(legacy({ _tag: "RunsUninitialized" }, error("early", -32600, 1, { id: null })), { ...lazy, rounds: [2], faults: [{ _tag: "Close", to: "client", nth: 1 }] }), /^OutcomeUnknown/, /^OutcomeUnknown/],
  ["call.control call.error", "nor is it proof by itself when it could be any of several calls'", stream(legacy({ _tag: "RunsUninitialized" }, error("early", -32600, 1, { id: null })), { ...lazy, rounds: [2], faults: [{ _tag: "Duplicate", to: "client", nth: 0 }] }), /^RpcError/, /^RpcError/],
  ["probe.retry", "an error with no id from before the control's answer is not the probe's", stream(legacy(error("early", -32601, 2, { id: null }), error("probe", -32022, undefined, listing(M, L)), slow), { ...lazy, faults: [{ _tag: "Duplicate", to: "server", nth: 0 }] }), /^VersionMismatch.*refused each/],
  ["race.late-modern race.both-restart", "the probe's own answer counts after an error with no id was taken for it", stream(dual(error("early", -32602, 2, { id: "server-error" })), { ...lazy, ...twice, faults: [{ _tag: "Duplicate", to: "server", nth: 0 }] }), /^RpcError/, M],
  ["race.late-modern race.probe-wins", "and so does its modern error", stream(legacy(error("early", -32602, 2, { id: "server-error" }), error("any", -32022, 1, listing(M, L)), error("initialize", -32602, 1, listing("2025-06-18"))), { ...lazy, faults: [{ _tag: "Duplicate", to: "server", nth: 0 }] }), /^RpcError.*A modern server must answer/],
  ["overheard.listed", "an error with no id to a probe that was let go is not a later call's", stream(dual(error("probe", -32601, 1, { id: "server-error" }), slow), { client: { ...ahead.client, opening: "lazy" } }), M],
  ["call.lazy-refused call.contradicted", "a wrong guess leaves a call its chance of a new session", http(legacy({ _tag: "LosesSession", after: 1 }), { ...lazy, rounds: [2] }), L, L],
  ["send.failed", "a call whose refusal comes after the negotiation has failed does not ask again", http(legacy(status("initialize", 429, undefined, { headers: { "retry-after": "3600" } })), { ...lazy, rounds: [3], ...fault("Reorder", "server", 0) }), ...Array(3).fill(/^ConnectionFailed.*in 3600 s/)],
  ["send.failed send.negotiate", "but a new call does", http(legacy(status("initialize", 429, 1, { headers: { "retry-after": "3600" } })), { ...lazy, rounds: [3, 1], ...fault("Reorder", "server", 0) }), ...Array(3).fill(/^ConnectionFailed.*in 3600 s/), L],
  ["closed.restart-modern", "a stored verdict is forgotten though an exit hid its refusal", stream({ versions: [future], quirks: [error("probe", -32601)] }, { stored: L, faults: [{ _tag: "Close", to: "server", nth: 0 }] }), /^VersionMismatch.*2027-01-15/],
  ["call.relist send.failed", "a call that outlives a failed negotiation does not guess again", http(legacy(error("early", -32020, 1), ...(["probe", "initialize"] as const).map((on) => error(on, -32022, undefined, listing(M, L)))), lazy), /^VersionMismatch/],
  ["call.nothing-mutual start.known-modern", "a list counts though other calls were refused first without one", stream(dual(error("any", -32022, 2)), { client: { ...ahead.client, opening: "lazy" }, rounds: [3], faults: [{ _tag: "Delay", to: "client", nth: 3, ms: 3100 }] }), /^VersionMismatch/, /^VersionMismatch/, M],
  ["negotiated.cut-off", "a call whose control is cut off says why", stream({ versions: [future], quirks: [slow, error("call", -32601, 1)] }, { ...lazy, ...fault("Drop", "client", 1) }), /^RpcError.*2027-01-15/],
  ["call.suspect", "a control's error with no id is not taken for the probe's", stream({ versions: [future], quirks: [error("call", -32000, undefined, { id: null })] }, { ...lazy, rounds: [2] }), /^VersionMismatch/, /^VersionMismatch/],
  ["call.error", "any other error reaches the caller", stream(dual(error("call", -32603))), /^RpcError/]
]

const clientIds = ids(Detection, Call)

describe("client rules", () => {
  it.for(clientRows)("%s: %s", async ([rules, , scenario, ...expected]) => {
    const run = await Effect.runPromise(Simulation.run(scenario))
    const table = Transcript.table(run.transcript)
    expect(
      run.calls.map(({ error, version }) => (error ? `${error.tag}: ${error.message}` : version)),
      table
    ).toEqual(expected.map((call) => (typeof call === "string" ? call : expect.stringMatching(call))))
    expect([...fired], table).toEqual(expect.arrayContaining(rules.split(" ")))
    expect(violations(Laws.client, run), table).toEqual([])
  })

  it("each have a test above", () => {
    expect(clientIds.filter((id) => !clientRows.some(([rules]) => rules.split(" ").includes(id)))).toEqual([])
  })

  it("keep every law over 4,000 seeded scenarios, which reach each of them", { timeout: 600_000 }, async () => {
    const check = (laws) => Laws.checkClient(Subject.client(), { field: true, runs: 4000, seed: 1, laws })
    expect(await expectBiting(Laws.client, check)).toBe(4000)
    expect(clientIds.filter((id) => !fired.has(id))).toEqual([])
  })
})
