/** Every rule of the server's machines, end to end on virtual time: once by name, and again by chance. */
import * as Effect from "effect/Effect"
import { Acceptance, Session } from "mcp-negotiate/machines"
import { ClientPeer, Laws, Simulation, Subject, Transcript } from "mcp-negotiate/testkit"
import { beforeEach, describe, expect, it, vi } from "vitest"
import { dual, expectBiting, future, http, ids, L, legacy, M, modern, stream, violations } from "./Rig.ts"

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

const from = (client: ClientPeer.ClientPeer) => ({ client })
const old = (...quirks: Array<ClientPeer.Quirk>) => from(ClientPeer.legacy(L, ...quirks))
const young = (...quirks: Array<ClientPeer.Quirk>) => from({ ...ClientPeer.modern(...quirks), opening: "pinned" })
const header = (value: string | null, name = "mcp-protocol-version"): ClientPeer.Quirk => ({
  _tag: "Header",
  name,
  value
})
const meta = (key: string, value: string | null): ClientPeer.Quirk => ({
  _tag: "Meta",
  key: `io.modelcontextprotocol/${key}`,
  value
})
const also = (method: string): ClientPeer.Quirk => ({ _tag: "AlsoSends", method })

/** The rules, the behaviour, the scenario, and a line of its transcript. */
// oxfmt-ignore
const serverRows: Array<[string, string, Scenario, string]> = [
  ["accept.legacy-only", "a legacy server refuses a modern call with no modern code", http(legacy(), young()), "400 error -32600"],
  ["accept.header-mismatch", "a header that differs is refused", http(dual(), young(header(L))), "400 error -32020"],
  ["accept.header-mismatch", "so is a missing one", http(dual(), young(header(null, "mcp-name"))), "400 error -32020"],
  ["accept.malformed", "a malformed version is refused with ours", stream(dual(), young(meta("protocolVersion", "foobar"))), `error -32022 [${M}]`],
  ["accept.unsupported", "so is a future one", http(dual(), from({ versions: [future] })), `400 error -32022 [${M}]`],
  ["accept.behind", "a client behind every modern version is told the legacy ones too", http({ versions: [future, L], quirks: [] }, young()), `400 error -32022 [${future}, ${L}]`],
  ["accept.incomplete", "missing capabilities are invalid params", http(dual(), young(meta("clientCapabilities", null))), "400 error -32602"],
  ["accept.removed", "a modern ping is not found", http(dual(), young(also("ping"))), "404 error -32601"],
  ["accept.modern", "a modern call needs no probe", http(dual(), young()), "200 result"],
  ["accept.modern", "an unknown modern method is not found", http(dual(), young(also("unknown"))), "404 error -32601"],
  ["accept.modern-only", "a modern-only server names its versions", http(modern(), old()), `400 error -32022 [${M}]`],
  ["accept.unversioned", "and refuses a call that names none", stream(modern(), old({ _tag: "SkipsHandshake" })), "error -32602"],
  ["accept.no-offer", "initialize needs an offer", stream(dual(), old(also("initialize"))), "error -32602"],
  ["accept.echo accept.legacy session.serve", "an offer that we speak is echoed", stream(dual(), from(ClientPeer.legacy("2025-03-26"))), "result 2025-03-26"],
  ["accept.counter", "any other gets our newest legacy version", stream(dual(), from({ versions: ["2025-12-31", L] })), `result ${L}`],
  ["session.unversioned", "a bare server/discover lacks its version", stream(dual(), old({ _tag: "SkipsHandshake" }, also("server/discover"))), "error -32602"],
  ["session.id.missing", "a missing session is 400", http(dual(), old(header(null, "mcp-session-id"))), "400 error -32600"],
  ["session.id.unknown", "a deleted session is 404", http(dual(), old({ _tag: "AlsoRequests", method: "DELETE" })), "404 error -32600"],
  ["session.uninitialized", "no call is served before initialize", stream(dual(), old({ _tag: "SkipsHandshake" })), "error -32600"],
  ["session.header.missing", "a missing header means the negotiated version", http(dual(), old(header(null))), "200 result"],
  ["session.header.agrees", "equal copies of the header count as one", http(dual(), old(header(`${L}, ${L}`))), "200 result"],
  ["session.header.differs", "another supported version is accepted", http(dual(), old(header("2025-06-18"))), "200 result"],
  ["session.header.unsupported", "an unsupported date is refused", http(dual(), old(header(future))), "400 error -32600"],
  ["session.header.malformed", "so are unequal copies", http(dual(), old(header(`${L}, 2025-06-18`))), "400 error -32600"],
  ["session.batch", "a batch is refused after 2025-03-26", http(dual(), old({ _tag: "Batches" })), "400 error -32600"],
  ["session.serve", "and served in it", http(dual(), from(ClientPeer.legacy("2025-03-26", { _tag: "Batches" }))), "200 result"],
  ["session.ping", "ping is served before initialize", stream(dual(), old({ _tag: "SkipsHandshake" }, also("ping"))), "result"],
  ["session.set-level", "a log level must be one", stream(dual(), old(also("logging/setLevel"))), "error -32602"],
  ["session.subscription", "a subscription needs a URI", stream(dual(), old(also("resources/subscribe"))), "error -32602"],
  ["session.modern-method", "a session has no server/discover", stream(dual(), old(also("server/discover"))), "error -32601"]
]

const serverIds = ids(Acceptance, Session)

describe("server rules", () => {
  it.for(serverRows)("%s: %s", async ([rules, , scenario, line]) => {
    const run = await Effect.runPromise(
      Simulation.run(scenario, { client: Subject.simulatedClient(), server: Subject.server() })
    )
    const table = Transcript.table(run.transcript)
    const answers = table.split("\n").map((row) => row.split("server  ")[1]?.replace(/ \[20(24|25).*| session-1/, ""))
    expect(answers, table).toContain(line)
    expect([...fired], table).toEqual(expect.arrayContaining(rules.split(" ")))
    expect(violations(Laws.server, run), table).toEqual([])
  })

  it("each have a test above", () => {
    expect(serverIds.filter((id) => !serverRows.some(([rules]) => rules.split(" ").includes(id)))).toEqual([])
  })

  it("keep every law over 1,000 seeded scenarios, which reach each of them", { timeout: 600_000 }, async () => {
    const check = (laws) => Laws.checkServer(Subject.server(), { field: true, runs: 1000, seed: 1, laws })
    expect(await expectBiting(Laws.server, check)).toBe(1000)
    expect(serverIds.filter((id) => !fired.has(id))).toEqual([])
  })
})
