// The laws that the released TypeScript SDKs break, each with the smallest scenario that shows it and what the
// transcript then has. A generated run is excused a break only if the law `says` the same and it has the same `cause`.
export const legacy = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"]
export const dual = ["2026-07-28", ...legacy]
const [modern, future] = ["2026-07-28", "2027-01-15"]

const agrees = "agrees whenever a mutual version is reachable"
const behind = (link, versions, ...quirks) => ({ link, server: { versions, quirks } })
const status = (on, status) => ({ _tag: "Status", on, times: 1, status })

const met =
  (tag) =>
  ({ scenario, struck }) =>
    [...scenario.server.quirks, ...struck.map(({ fault }) => fault)].some(({ _tag }) => _tag === tag)

const eitherClient = [
  {
    what: "stays in a session that the server has lost",
    law: "opens a new session after 404",
    wire: /404 error -32001\n.*tools\/call .* session-1\n.*404 error -32001$/,
    says: /^A call was sent in session-\d+ after it had got 404/,
    scenario: { ...behind("http", legacy, { _tag: "LosesSession", after: 1 }), rounds: [1, 1, 1] }
  },
  {
    what: "keeps its version when the server is swapped",
    law: "forgets a verdict that was contradicted",
    wire: /400 error -32022 .*\n.*tools\/call .*\n.*400 error -32022 .*$/,
    says: /^A new call went at [\d-]+ with no negotiation/,
    scenario: { ...behind("http", legacy, { _tag: "Redeploys", after: 1, versions: [modern] }), rounds: [1, 1, 1] }
  },
  {
    what: "makes no second offer when initialize is refused",
    law: agrees,
    wire: /initialize 2025-11-25\n.*error -32602 \[2025-03-26\]$/,
    cause: met("RefusesOffer"),
    scenario: behind("http", ["2025-03-26"], { _tag: "RefusesOffer", listing: true })
  },
  {
    what: "does not try again after 503",
    law: agrees,
    wire: /initialize 2025-11-25\n.*503$/,
    cause: met("Status"),
    scenario: behind("http", legacy, status("initialize", 503))
  },
  {
    what: "fails the call that meets a lost session",
    law: agrees,
    wire: /tools\/call .*\n.*404 error -32001$/,
    cause: met("LosesSession"),
    scenario: { ...behind("http", legacy, { _tag: "LosesSession", after: 1 }), rounds: [1, 1] }
  },
  {
    what: "does not restart a server that has exited",
    law: agrees,
    wire: /exited with code 0\n.*closes$/,
    cause: met("Redeploys"),
    scenario: { ...behind("stream", legacy, { _tag: "Redeploys", after: 1, versions: legacy }), rounds: [1, 1] }
  },
  {
    what: "does not restart a server that crashed at its start",
    law: agrees,
    wire: /exited with code 3(?![^]*opens)/,
    cause: met("CrashesAtStart"),
    scenario: behind("stream", legacy, { _tag: "CrashesAtStart", times: 1 })
  },
  {
    what: "does not read JSON that is labelled as text",
    law: agrees,
    wire: /200 result 2025-11-25 session-1$/,
    cause: met("MislabelsReplies"),
    scenario: behind("http", legacy, { _tag: "MislabelsReplies" })
  },
  {
    what: "does not fall back to HTTP+SSE",
    law: agrees,
    wire: /initialize 2025-11-25\n.*405$/,
    cause: met("SseOnly"),
    scenario: behind("http", legacy, { _tag: "SseOnly" })
  },
  {
    what: "does not restart a server that died in a call",
    law: agrees,
    wire: /exited with code 1\n.*closes$/,
    cause: met("Exits"),
    scenario: { ...behind("stream", legacy, { _tag: "Exits", on: "call", times: 1 }), rounds: [1, 1] }
  },
  {
    what: "does not try again after silence",
    law: agrees,
    wire: /POST initialize 2025-11-25$/,
    cause: met("Silent"),
    scenario: behind("http", legacy, { _tag: "Silent", on: "initialize", times: 1 })
  },
  {
    what: "does not try again when its opening breaks",
    law: agrees,
    wire: /^.*\n.*POST .*\n.*the connection broke$/,
    cause: met("Close"),
    scenario: { ...behind("http", legacy), faults: [{ _tag: "Close", to: "server", nth: 0 }] }
  },
  {
    what: "does not try again when its opening is lost",
    law: agrees,
    wire: /^.*\n.*POST .*$/,
    cause: met("Drop"),
    scenario: { ...behind("http", legacy), faults: [{ _tag: "Drop", to: "server", nth: 0 }] }
  }
]

const unbounded = (nth) => ({
  what: "waits without bound for the reply to notifications/initialized",
  law: "ends within its deadline",
  wire: /POST notifications\/initialized .*$/,
  cause: ({ struck }) => struck.some(({ fault }) => fault._tag === "Drop" || fault.ms > 120_000),
  scenario: { ...behind("http", legacy), faults: [{ _tag: "Drop", to: "server", nth }] }
})

export const client1 = [...eitherClient, unbounded(1)]

export const client2 = [
  ...eitherClient,
  unbounded(2),
  {
    what: "gives up on a modern server that missed the probe and refuses the fallback",
    law: agrees,
    wire: /initialize 2025-11-25\n.*error -32022 \[2026-07-28\]\n.*closes$/,
    cause: (run) => met("SlowStart")(run) || met("Silent")(run),
    scenario: behind("stream", [modern], { _tag: "Silent", on: "probe", times: 1 })
  },
  {
    what: "names only the server's versions when none is mutual",
    law: "a refusal names the versions",
    wire: /400 error -32022 \[2027-01-15\]$/,
    says: /^The error does not name both sides' versions: Unsupported version; use/,
    scenario: behind("http", [future])
  },
  {
    what: "falls back after 429",
    law: "never falls back on a transient status",
    wire: /429\n.*POST initialize/,
    says: /^The client sent initialize after (408|429)/,
    scenario: behind("http", dual, status("probe", 429))
  },
  {
    what: "stays on the legacy version that a 429 drove it to",
    law: "settles on the newest mutual version",
    wire: /tools\/call \(header 2025-11-25\)/,
    cause: met("Status"),
    scenario: behind("http", dual, status("probe", 429))
  },
  {
    what: "falls back after -32020",
    law: "never falls back after a modern error",
    wire: /400 error -32020\n.*POST initialize/,
    says: /^The client sent initialize after error -3202[012]/,
    scenario: behind("http", dual, { _tag: "Error", on: "probe", times: 1, code: -32020 })
  },
  {
    what: "gives up when a refusal lists a later modern version beside mutual legacy ones",
    law: agrees,
    wire: /400 error -32022 \[2027-01-15, 2025-11-25, .*$/,
    cause: met("Lists"),
    scenario: behind("http", [future, ...legacy], { _tag: "Lists", versions: [future, ...legacy] })
  },
  {
    what: "refuses a result with no resultType",
    law: agrees,
    wire: /tools\/call 2026-07-28\n.*200 result$/,
    cause: met("Omits"),
    scenario: behind("http", dual, { _tag: "Omits", field: "resultType" })
  }
]

const unknownVersion = { _tag: "Meta", key: "io.modelcontextprotocol/protocolVersion", value: future, on: "tools/list" }

export const server2 = [
  {
    what: "checks no version on a stream once it has served a call",
    law: "an unsupported version gets -32022",
    wire: /tools\/list 2027-01-15\n.*error -32022[^]*tools\/list 2027-01-15\n.*result/,
    says: /^\S+ at [\d-]+ got a result/,
    cause: ({ scenario }) => scenario.link === "stream",
    scenario: {
      link: "stream",
      client: { versions: dual, quirks: [{ _tag: "AlsoSends", method: "tools/list" }, unknownVersion] },
      rounds: [1, 1]
    }
  }
]
