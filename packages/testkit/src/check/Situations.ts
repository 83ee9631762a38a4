/** The servers that a client is put before. Each differs from a faultless one in one way, so that a failure has one cause. */
import { dual, legacy, modern, presets, type Quirk, type ServerPeer } from "../peers/ServerPeer.ts"
import * as Spec from "../Spec.ts"

/** What a situation puts to the test. Rules name the ones in which a failed call is their mistake. */
export type Topic =
  | "modern"
  | "legacy"
  | "unknown version"
  | "modern error"
  | "retry"
  | "legacy list"
  | "silence"
  | "exit"
  | "slow start"
  | "banner"
  | "early call"
  | "transient"
  | "handler error"
  | "lost answer"
  | "lost session"

export interface Situation {
  readonly topic: Topic
  /** The server, in words. */
  readonly title: string
  readonly server: ServerPeer
  readonly only?: "stdio" | "http"
  /** It is like any other to a client that sends no modern request. */
  readonly forModern?: true
}

/** Versions that no client can speak. A client that uses one has only repeated it. */
export const madeUp = { modern: "2099-01-01", legacy: "2024-01-01" }

const newestLegacy = "2025-11-25"

// A reaction to an `early` request meets a client that opens with its call as well as one that probes.
const refusing = (title: string, quirk: Quirk, only?: Situation["only"]): Situation => ({
  topic: "legacy",
  title: `A legacy server that answers a modern request with ${title}`,
  server: legacy(newestLegacy, quirk),
  forModern: true,
  ...(only && { only })
})

const busy = (status: number, on: "any" | "call", headers?: Record<string, string>): Situation => ({
  topic: "transient",
  title: `A dual-era server that answers the first ${on === "any" ? "request" : "call"} with ${status}${headers ? " and Retry-After" : ""}`,
  server: dual({ _tag: "Status", on, times: 1, status, headers }),
  only: "http",
  ...(headers === undefined && { forModern: true })
})

const failing = (title: string, quirk: Quirk, only?: Situation["only"]): ReadonlyArray<Situation> => {
  const shared = { topic: quirk._tag === "Error" ? "handler error" : "lost answer", ...(only && { only }) } as const
  return [
    { ...shared, title: `A modern server that runs the call and ${title}`, server: modern(quirk), forModern: true },
    { ...shared, title: `A legacy server that runs the call and ${title}`, server: legacy(newestLegacy, quirk) }
  ]
}

const handlerError = (status: number, code: number): Quirk => ({
  _tag: "Error",
  on: "call",
  times: 1,
  afterRunning: true,
  status,
  code
})

const refusesItsOwn = {
  _tag: "Error",
  on: "probe",
  code: -32022,
  data: { supported: [Spec.firstModern] }
} as const

/** Every client can call this one, so it shows whether a command connects at all. */
export const first: Situation = { topic: "modern", title: "A dual-era server", server: dual() }

/** With `first`, the compatibility matrix. It shows which eras a client opens in. */
export const matrix: ReadonlyArray<Situation> = [
  { topic: "modern", title: "A modern-only server", server: modern() },
  { topic: "legacy", title: "A legacy server", server: legacy() }
]

/** Those that make a client wait come first, so that the rest are played meanwhile. */
export const field: ReadonlyArray<Situation> = [
  {
    topic: "silence",
    title: "A legacy server that ignores a modern request",
    server: legacy(newestLegacy, { _tag: "Silent", on: "early" }),
    only: "stdio",
    forModern: true
  },
  {
    topic: "silence",
    title: "A legacy server that ignores a modern request and exits at the next line",
    server: legacy(newestLegacy, { _tag: "Wedges" }),
    only: "stdio",
    forModern: true
  },
  {
    topic: "slow start",
    title: "A modern-only server that takes 3.5 seconds to start",
    server: modern({ _tag: "SlowStart", ms: 3500 }),
    only: "stdio",
    forModern: true
  },
  busy(429, "any", { "retry-after": "2" }),
  busy(503, "any", { "retry-after": "2" }),
  busy(429, "call", { "retry-after": "2" }),
  ...[408, 502, 504].map((status) => busy(status, "any")),

  ...Spec.upTo(newestLegacy)
    .slice(1)
    .map((version): Situation => ({ topic: "legacy", title: `A server of ${version}`, server: legacy(version) })),
  {
    topic: "legacy",
    title: `A server that speaks only ${newestLegacy}`,
    server: { versions: [newestLegacy], quirks: [] }
  },
  {
    topic: "legacy",
    title: "A legacy server that also speaks 2024-10-07, as the TypeScript SDK's do",
    server: { versions: [...Spec.upTo(newestLegacy), "2024-10-07"], quirks: [] }
  },
  {
    topic: "unknown version",
    title: `A server that answers initialize with the unknown version ${madeUp.legacy}`,
    server: { versions: [madeUp.legacy], quirks: [{ _tag: "IgnoresVersionHeader" }] }
  },
  {
    topic: "unknown version",
    title: `A server that speaks only the unknown version ${madeUp.modern}`,
    server: { versions: [madeUp.modern], quirks: [] },
    forModern: true
  },
  {
    topic: "modern",
    title: `A dual-era server that lists its legacy versions, and the unknown ${madeUp.modern}`,
    server: {
      versions: Spec.upTo(madeUp.modern),
      quirks: [{ _tag: "Lists", versions: Spec.upTo(madeUp.modern) }]
    },
    forModern: true
  },
  {
    topic: "retry",
    title: `A dual-era server that refuses the first probe with -32022, and lists ${Spec.firstModern}`,
    server: dual({ ...refusesItsOwn, times: 1 }),
    forModern: true
  },
  {
    topic: "modern error",
    title: `A dual-era server that refuses every probe with -32022, and lists ${Spec.firstModern}`,
    server: dual(refusesItsOwn),
    forModern: true
  },
  {
    topic: "modern error",
    title: "A dual-era server that refuses modern requests with -32020, as when a proxy drops a header",
    server: dual({ _tag: "Error", on: "early", code: -32020 }),
    only: "http",
    forModern: true
  },

  refusing("error -32602", { _tag: "Error", on: "early", code: -32602 }),
  refusing("error -32600", { _tag: "Error", on: "early", code: -32600 }, "stdio"),
  refusing("error -32601", { _tag: "Error", on: "early", code: -32601 }, "http"),
  refusing("an error under another id", { _tag: "Error", on: "early", code: -32600, id: "server-error" }, "http"),
  refusing("an empty 400", { _tag: "Status", on: "early", status: 400 }, "http"),
  refusing("a 404 in plain text", { _tag: "Status", on: "early", status: 404, body: "Not Found" }, "http"),
  {
    topic: "legacy list",
    title: "A legacy server that answers a modern request with -32022, and lists its legacy versions",
    server: presets["effect 4.2 legacy"],
    only: "http",
    forModern: true
  },
  {
    topic: "exit",
    title: "A legacy server that exits at a modern request",
    server: legacy(newestLegacy, { _tag: "Exits", on: "early" }),
    only: "stdio",
    forModern: true
  },
  {
    topic: "early call",
    title: "A legacy server that runs a call before initialize",
    server: legacy(newestLegacy, { _tag: "RunsUninitialized" }),
    only: "stdio",
    forModern: true
  },
  {
    topic: "banner",
    title: "A dual-era server that prints a banner on stdout",
    server: dual({ _tag: "Banner" }),
    only: "stdio"
  },
  {
    topic: "lost session",
    title: "A legacy server that loses the session before the call",
    server: legacy(newestLegacy, { _tag: "LosesSession", after: 0 }),
    only: "http"
  },

  ...failing("answers with an error", handlerError(200, -32603)),
  ...failing("answers with an error under 400", handlerError(400, -32602), "http"),
  ...failing("answers with an error under 500", handlerError(500, -32603), "http"),
  ...failing(
    "is cut off by a gateway's 504",
    { _tag: "Status", on: "call", times: 1, afterRunning: true, status: 504 },
    "http"
  ),
  ...failing("crashes", { _tag: "Exits", on: "call", times: 1, afterRunning: true })
]
