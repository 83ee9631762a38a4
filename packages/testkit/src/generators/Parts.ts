/** The parts of a scenario: versions, peers, quirks and faults. */
import * as Arbitrary from "effect/Arbitrary"
import type { Fault } from "../Link.ts"
import type * as ClientPeer from "../peers/ClientPeer.ts"
import { presets } from "../peers/Presets.ts"
import type { Quirk, ServerPeer } from "../peers/ServerQuirk.ts"
import type { Scenario } from "../Scenario.ts"
import * as Spec from "../Spec.ts"
import { type Of, oneOf, pick, shape, upTo } from "./Choice.ts"

export const [modern, future] = [Spec.firstModern, Spec.unpublished(1)]
export const [legacy, dual] = [Spec.upTo("2025-11-25"), Spec.upTo(modern)]

/** A published version, or a later one. */
export const version: Of<string> = pick(...dual, future)

/** The versions that one side speaks: usually a whole era or both, and sometimes any few. */
export const versions: Of<ReadonlyArray<string>> = oneOf<ReadonlyArray<string>>(
  pick(dual),
  pick(legacy, [modern], Spec.upTo(future)),
  pick(...legacy.map(Spec.upTo), [modern], [future], [future, modern], [future, ...legacy]),
  Arbitrary.map(Arbitrary.array(version, { minLength: 1, maxLength: 3 }), (some) => [...new Set(some)])
)

export const quirk = shape<Quirk>
const times = pick(undefined, 1, 1, 2)
const moment = pick("probe", "probe", "initialize", "early", "call", "any")
export const plainCode = pick(-32601, -32600, -32602, -32603, -32000)
export const after = pick(1, 2)

/** What the specification lets any server do. */
const lawful: Of<Quirk> = oneOf(
  pick<Quirk>({ _tag: "RunsUninitialized" }, { _tag: "Sticks" }, { _tag: "Stateless" }, { _tag: "StreamsReplies" })
)

/** How the specification lets a legacy server take a probe. */
export const probed: Of<Quirk> = oneOf(
  quirk({ _tag: "Error", on: "probe", code: plainCode }),
  quirk({ _tag: "Silent", on: "probe", only: "stream" }),
  quirk({ _tag: "Status", on: "probe", status: 400 })
)

/** A handler that does its work and then fails, with any error under any status. */
export const failing: Of<Quirk> = quirk({
  _tag: "Error",
  on: "call",
  times,
  afterRunning: true,
  code: pick(-32603, -32602, -32601, -32600, -32700, -32000, -32001, -32020, -32021, -32022, 7),
  status: pick(400, 200, 400, 404, 429, 202, 302, 401, 403, 405, 408, 409, 413, 500, 503)
})

/** Anything that a server in the field may do to a client. */
export const serverQuirk: Of<Quirk> = oneOf(
  lawful,
  probed,
  failing,
  failing,
  quirk({
    _tag: "Error",
    on: moment,
    times,
    code: plainCode,
    id: pick(undefined, null, "server-error"),
    status: pick(400, 200, 404)
  }),
  quirk({ _tag: "Error", on: moment, times, code: pick(-32022, -32020, -32021) }),
  quirk({ _tag: "Error", on: moment, times, code: -32022, data: shape({ supported: versions }) }),
  quirk({
    _tag: "Result",
    on: "probe",
    times,
    result: pick({}, { supportedVersions: legacy }, { supportedVersions: 7 })
  }),
  quirk({
    _tag: "Result",
    on: "initialize",
    result: pick({}, { protocolVersion: modern }, { protocolVersion: "1.0" })
  }),
  quirk({ _tag: "Silent", on: moment, times }),
  quirk({ _tag: "Exits", on: moment, times, afterRunning: pick(undefined, true) }),
  quirk({ _tag: "Status", on: moment, times, status: pick(400, 200, 202, 401, 403, 404, 405, 500) }),
  quirk({
    _tag: "Status",
    on: moment,
    times,
    status: pick(429, 408, 502, 503, 504),
    headers: pick(undefined, { "retry-after": "2" }, { "retry-after": "3600" })
  }),
  quirk({ _tag: "Status", on: moment, times, status: pick(307, 308, 302), headers: { location: "/mcp" } }),
  quirk({ _tag: "Status", on: moment, status: 200, headers: { "content-type": "text/html" }, body: "<p>Sign in" }),
  quirk({ _tag: "Status", on: moment, status: 200, body: '{"jsonrpc":"2.0","id":1,"result":7}' }),
  quirk({ _tag: "SlowStart", ms: pick(100, 4500, 4500, 20_000, 200_000) }),
  quirk({ _tag: "CrashesAtStart", times }),
  quirk({ _tag: "Lists", versions: oneOf(versions, pick([], ["latest", ...dual])) }),
  quirk({ _tag: "RefusesOffer", listing: pick(true, false) }),
  quirk({ _tag: "Redeploys", after, versions, live: pick(undefined, true) }),
  quirk({ _tag: "LosesSession", after }),
  pick<Quirk>(
    { _tag: "Banner" },
    { _tag: "Wedges" },
    { _tag: "Sticks", strict: true },
    { _tag: "SseOnly" },
    { _tag: "Omits", field: "resultType" }
  ),
  pick<Quirk>(
    { _tag: "RefusesSession", status: 400 },
    { _tag: "StreamsReplies", leftOpen: true },
    { _tag: "MislabelsReplies" },
    { _tag: "IgnoresVersionHeader" }
  )
)

/** A server from the field: any versions with a few quirks, or a released one. */
export const server: Of<ServerPeer> = oneOf(
  shape<ServerPeer>({ versions, quirks: upTo(1, serverQuirk) }),
  shape<ServerPeer>({ versions, quirks: upTo(3, serverQuirk) }),
  shape<ServerPeer>({ versions, quirks: upTo(2, serverQuirk) }),
  pick(...Object.values(presets))
)

export const lawfulServer: Of<ServerPeer> = oneOf(
  shape<ServerPeer>({ versions, quirks: upTo(2, lawful) }),
  shape<ServerPeer>({ versions: pick(...legacy.map(Spec.upTo)), quirks: Arbitrary.map(probed, (one) => [one]) })
)

const clientShape = shape<ClientPeer.Quirk>

/** Anything that a client may do to put a server's rules to the test. */
export const clientQuirk: Of<ClientPeer.Quirk> = oneOf(
  clientShape({
    _tag: "Header",
    name: Spec.versionHeader,
    value: oneOf<string | null>(pick(null, "foobar", "", "2025-11-25, 2025-11-25", "2025-11-25, 2025-06-18"), version)
  }),
  clientShape({ _tag: "Header", name: pick("mcp-method", "mcp-name", Spec.sessionHeader), value: pick(null, "other") }),
  clientShape({ _tag: "Meta", key: pick(Spec.versionKey, Spec.capabilitiesKey), value: pick(null, "foobar") }),
  clientShape({
    _tag: "AlsoSends",
    method: pick("ping", "initialize", "server/discover", "logging/setLevel", "resources/subscribe", "unknown")
  }),
  clientShape({ _tag: "AlsoRequests", method: pick("GET", "DELETE") }),
  pick<ClientPeer.Quirk>({ _tag: "SkipsHandshake" }, { _tag: "Batches" }, { _tag: "StaleHeader" })
)

const where = { to: pick("server", "client"), nth: pick(0, 0, 1, 1, 2, 3, 4, 5) }
export const gentle: Of<Fault> = oneOf(
  shape<Fault>({ _tag: "Split", ...where, size: pick(1, 7) }),
  shape<Fault>({ _tag: "Delay", ...where, ms: pick(10, 400) })
)

/** One thing that a link may do to one message. */
export const fault: Of<Fault> = oneOf(
  gentle,
  shape<Fault>({ _tag: "Delay", ...where, ms: pick(3100, 3000, 10_000, 200_000) }),
  shape<Fault>({ _tag: pick("Drop", "Duplicate", "Reorder"), ...where }),
  shape<Fault>({ _tag: pick("Drop", "Duplicate", "Reorder"), ...where }),
  shape<Fault>({ _tag: "Close", ...where, as: pick(undefined, "unreachable", "opaque") })
)

/** A schedule of faults, often empty. */
export const faults: Of<ReadonlyArray<Fault>> = oneOf(pick([]), upTo(2, fault))

/** What is fixed about the subject. Whatever is left out is generated, and the subject is told. */
export interface Options {
  /** The versions that it speaks. */
  readonly versions?: ReadonlyArray<string> | undefined
  /** The kinds of link that it works on. */
  readonly links?: ReadonlyArray<Scenario["link"]> | undefined
  /** For a client: how it opens. */
  readonly opening?: ClientPeer.ClientPeer["opening"] | undefined
  /** Go beyond what the specification asks a subject to survive, to all that the field holds. Default false. */
  readonly field?: boolean | undefined
}

export const rounds = pick([1], [1], [1, 1], [3], [1, 3, 1])

/** The subject's links, or only the `wanted` one if it has that. */
export const linkOf = ({ links = ["stream", "http"] }: Options, wanted?: Scenario["link"]): Of<Scenario["link"]> =>
  wanted !== undefined && links.includes(wanted) ? pick(wanted) : pick(...links)
