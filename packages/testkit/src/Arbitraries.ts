/** Generators for `effect/Arbitrary`. Each shrinks towards its first choice, so the plainest choice is listed first. */
import * as Arbitrary from "effect/Arbitrary"
import * as Schema from "effect/Schema"
import type { Fault } from "./Link.ts"
import type * as ClientPeer from "./peers/ClientPeer.ts"
import { presets } from "./peers/Presets.ts"
import type { Quirk, ServerPeer } from "./peers/ServerQuirk.ts"
import type { Scenario } from "./Scenario.ts"
import * as Spec from "./Spec.ts"

type Of<A> = Arbitrary.Arbitrary<A>

const pick = <const A>(...choices: ReadonlyArray<A>): Of<A> => {
  const indices = [...choices.keys()]
  const index = Arbitrary.schema(Schema.Literals(indices), { shrink: (at) => indices.slice(0, at) })
  return Arbitrary.map(index, (at) => choices[at] as A)
}

const oneOf = <A>(...choices: ReadonlyArray<Of<A>>): Of<A> => Arbitrary.flatMap(pick(...choices), (choice) => choice)

/** An object whose fields are each fixed or generated. Fields that come out undefined are left out. */
const shape = <A>(fields: A extends unknown ? { readonly [K in keyof A]: A[K] | Of<A[K]> } : never): Of<A> => {
  const entries = Object.entries(fields).map(
    ([key, field]) => [key, Arbitrary.isArbitrary(field) ? field : Arbitrary.Constant(field)] as const
  )
  return Arbitrary.map(
    Arbitrary.all(Object.fromEntries(entries)),
    (value) => Object.fromEntries(Object.entries(value).filter(([, field]) => field !== undefined)) as A
  )
}

const upTo = <A>(maxLength: number, item: Of<A>): Of<ReadonlyArray<A>> => Arbitrary.array(item, { maxLength })

const [modern, future] = [Spec.firstModern, Spec.unpublished(1)]
const [legacy, dual] = [Spec.upTo("2025-11-25"), Spec.upTo(modern)]

/** A published version, or a later one. */
export const version: Of<string> = pick(...dual, future)

/** The versions that one side speaks: usually a whole era or both, and sometimes any few. */
export const versions: Of<ReadonlyArray<string>> = oneOf<ReadonlyArray<string>>(
  pick(dual),
  pick(legacy, [modern], Spec.upTo(future)),
  pick(...legacy.map(Spec.upTo), [modern], [future], [future, modern], [future, ...legacy]),
  Arbitrary.map(Arbitrary.array(version, { minLength: 1, maxLength: 3 }), (some) => [...new Set(some)])
)

const quirk = shape<Quirk>
const times = pick(undefined, 1, 1, 2)
const moment = pick("probe", "probe", "initialize", "early", "call", "any")
const plainCode = pick(-32601, -32600, -32602, -32603, -32000)
const after = pick(1, 2)

/** What the specification lets any server do. */
const lawful: Of<Quirk> = oneOf(
  pick<Quirk>({ _tag: "RunsUninitialized" }, { _tag: "Sticks" }, { _tag: "Stateless" }, { _tag: "StreamsReplies" })
)

/** How the specification lets a legacy server take a probe. */
const probed: Of<Quirk> = oneOf(
  quirk({ _tag: "Error", on: "probe", code: plainCode }),
  quirk({ _tag: "Silent", on: "probe", only: "stream" }),
  quirk({ _tag: "Status", on: "probe", status: 400 })
)

/** A handler that does its work and then fails, with any error under any status. */
const failing: Of<Quirk> = quirk({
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

const lawfulServer: Of<ServerPeer> = oneOf(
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
const gentle: Of<Fault> = oneOf(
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

const rounds = pick([1], [1], [1, 1], [3], [1, 3, 1])
const linkOf = ({ links = ["stream", "http"] }: Options) => pick(...links)

const behind = (versions: ReadonlyArray<string>, ...quirks: ReadonlyArray<Quirk>): ServerPeer => ({ versions, quirks })

/** Coincidences that chance alone would seldom find. */
const corner = pick<Pick<Scenario, "server" | "faults" | "stored">>(
  // A race that is answered out of order.
  { server: behind(legacy, { _tag: "SlowStart", ms: 4500 }), faults: [{ _tag: "Reorder", to: "client", nth: 0 }] },
  // An HTTP+SSE stream that never opens.
  { server: behind(legacy, { _tag: "SseOnly" }), faults: [{ _tag: "Drop", to: "server", nth: 2 }] },
  // A server that is modern to one probe and legacy to the next.
  {
    server: behind(
      dual,
      { _tag: "Error", on: "probe", times: 1, code: -32022, data: { supported: [modern] } },
      { _tag: "Error", on: "probe", code: -32601 }
    )
  },
  // A stored verdict that the server no longer understands.
  { server: behind([modern], { _tag: "Error", on: "initialize", code: -32601 }), stored: "2025-11-25" },
  // A slow server that takes both the probe and the handshake.
  { server: behind(dual, { _tag: "SlowStart", ms: 4500 }, { _tag: "Sticks" }) },
  // A server that the opening leaves in an era with no mutual version.
  {
    server: behind(
      [future, ...legacy],
      { _tag: "Sticks", strict: true },
      { _tag: "Lists", versions: [future, ...legacy] }
    )
  },
  // A refusal that comes when the next step has been taken: with a mutual version, and with none before a hang-up.
  {
    server: behind(
      dual,
      { _tag: "SlowStart", ms: 4500 },
      { _tag: "Error", on: "early", times: 1, code: -32022, data: { supported: [modern] } }
    )
  },
  { server: behind([future], { _tag: "SlowStart", ms: 4500 }), faults: [{ _tag: "Close", to: "client", nth: 1 }] },
  { server: presets["effect 4.2 legacy"] },
  { server: behind(dual, { _tag: "Error", on: "call", code: -32020 }) },
  { server: behind(dual, { _tag: "Status", on: "call", status: 429 }) }
)

/** Requests that put a session's rules to the test, one at a time. */
const inSession = pick<ClientPeer.Quirk>(
  ...[null, "2025-06-18", future, "foobar"].map(
    (value) => ({ _tag: "Header", name: Spec.versionHeader, value }) as const
  ),
  ...["ping", "initialize", "server/discover", "logging/setLevel", "resources/subscribe"].map(
    (method) => ({ _tag: "AlsoSends", method }) as const
  ),
  { _tag: "Header", name: Spec.sessionHeader, value: null },
  { _tag: "AlsoRequests", method: "DELETE" },
  { _tag: "SkipsHandshake" },
  { _tag: "Batches" }
)

/** A scenario that tests a client. */
export const clientScenario = (options: Options = {}): Of<Scenario> => {
  const { field = false, opening = field ? pick(undefined, undefined, undefined, "lazy", "pinned") : undefined } =
    options
  const common = {
    link: linkOf(options),
    client: shape<ClientPeer.ClientPeer>({ versions: options.versions ?? versions, opening }),
    rounds
  }
  if (!field) return shape<Scenario>({ ...common, server: lawfulServer, faults: upTo(1, gentle) })
  const usual = shape<Scenario>({
    ...common,
    server,
    faults,
    restartable: pick(undefined, undefined, undefined, false),
    credentials: pick(undefined, true),
    stored: pick(...Array<undefined>(10), modern, "2025-11-25")
  })
  const cornered = Arbitrary.map(Arbitrary.all([usual, corner]), ([scenario, rest]): Scenario => ({
    ...scenario,
    faults: [],
    stored: undefined,
    ...rest
  }))
  return oneOf(...Array<Of<Scenario>>(7).fill(usual), cornered)
}

const anyClient = shape<ClientPeer.ClientPeer>({
  versions: oneOf(versions, versions, pick(["2024-01-01"], ["2025-12-31", ...legacy])),
  opening: pick(undefined, "lazy", "pinned"),
  quirks: oneOf(pick([]), upTo(2, clientQuirk))
})

const single = Arbitrary.map(inSession, (one): ReadonlyArray<ClientPeer.Quirk> => [one])
const bareProbe: ReadonlyArray<ClientPeer.Quirk> = [
  { _tag: "SkipsHandshake" },
  { _tag: "AlsoSends", method: "server/discover" }
]

/** A scenario that tests a server. */
export const serverScenario = (options: Options = {}): Of<Scenario> =>
  shape<Scenario>({
    link: linkOf(options),
    client: oneOf(
      anyClient,
      anyClient,
      shape<ClientPeer.ClientPeer>({ versions: legacy, quirks: oneOf(single, single, single, pick(bareProbe)) })
    ),
    server: shape<ServerPeer>({ versions: options.versions ?? versions, quirks: [] }),
    rounds,
    faults: options.field ? faults : upTo(1, gentle)
  })
