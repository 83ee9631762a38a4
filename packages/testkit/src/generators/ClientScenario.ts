/**
 * Scenarios that test a client. Chance alone mostly makes servers that nobody could reach, where a client has only to
 * do no harm. So most field scenarios are drawn from what a client must get past, and from the situations that a law needs.
 */
import * as Arbitrary from "effect/Arbitrary"
import type { Fault } from "../Link.ts"
import type { ClientPeer } from "../peers/ClientQuirk.ts"
import { presets } from "../peers/Presets.ts"
import type { Quirk, ServerPeer } from "../peers/ServerQuirk.ts"
import type { Scenario } from "../Scenario.ts"
import * as Spec from "../Spec.ts"
import { each, type Of, oneOf, pick, shape, upTo, weighted } from "./Choice.ts"
import * as Parts from "./Parts.ts"
import type { Options } from "./Parts.ts"

const { after, dual, future, gentle, legacy, linkOf, modern, plainCode, quirk, rounds } = Parts

const behind = (versions: ReadonlyArray<string>, ...quirks: ReadonlyArray<Quirk>): ServerPeer => ({ versions, quirks })

/** What a client must get past, however many come together. */
const habits: Of<ReadonlyArray<Quirk>> = upTo(
  2,
  oneOf(
    pick<Quirk>({ _tag: "RunsUninitialized" }, { _tag: "Banner" }, { _tag: "Sticks" }, { _tag: "MislabelsReplies" }),
    quirk({ _tag: "StreamsReplies", leftOpen: pick(undefined, true) }),
    quirk({ _tag: "RefusesOffer", listing: pick(true, false) })
  )
)

/** Where a client is put: the versions that it needs to be tested there, the server, and any need of a link or rounds. */
interface Situation extends Pick<Scenario, "server" | "faults" | "stored" | "rounds" | "restartable"> {
  readonly speaks?: ReadonlyArray<string> | undefined
  readonly link?: Scenario["link"] | undefined
}

const situation = shape<Situation>
const having = (versions: Of<ReadonlyArray<string>>, ...quirks: ReadonlyArray<Of<Quirk>>): Of<ServerPeer> =>
  shape<ServerPeer>({ versions, quirks: each(...quirks) })

const anyLegacy = pick(legacy, ...legacy.map(Spec.upTo))
const anyModern = pick(dual, [modern])
const anyEra = oneOf(anyModern, anyLegacy)
const again = pick([1, 1], [1, 1, 1], [1, 3, 1])
const brief = pick(1, 1, 2)
const wait = pick({ "retry-after": "2" }, { "retry-after": "10" }, undefined)

/** A server that works, behind at most one obstacle. */
const everyday: Of<Situation> = oneOf(
  situation({ server: having(anyEra), faults: upTo(1, Parts.fault), rounds: again }),
  situation({ server: pick(...Object.values(presets)), faults: upTo<Fault>(1, gentle) }),
  situation({ server: having(anyLegacy, Parts.probed) }),
  situation({ server: having(anyLegacy, quirk({ _tag: "Error", on: "probe", code: plainCode, id: pick(null, "x") })) }),
  situation({ server: having(pick(dual), quirk({ _tag: "Lists", versions: dual })) }),
  situation({
    server: having(anyModern, quirk({ _tag: "Error", on: "probe", times: 1, code: pick(-32020, -32021) })),
    rounds: again
  }),
  situation({ server: having(anyModern), speaks: pick(Spec.upTo(future), [future, modern]) }),
  situation({ server: having(pick(Spec.upTo(future), [future, modern])), speaks: pick(Spec.upTo(future), dual) }),
  situation({
    server: having(anyEra, quirk({ _tag: "SlowStart", ms: pick(4500, 100, 20_000) })),
    restartable: pick(undefined, undefined, false)
  }),
  // A browser that hides why an old server's CORS list refused a request.
  situation({
    link: "http",
    server: having(anyLegacy),
    faults: each(shape<Fault>({ _tag: "Close", to: "server", nth: pick(0, 2), as: "opaque" })),
    rounds: again
  }),
  situation({ server: having(anyLegacy, pick<Quirk>({ _tag: "Wedges" }, { _tag: "CrashesAtStart", times: 1 })) }),
  situation({ server: having(anyLegacy, quirk({ _tag: "SseOnly" })), link: "http" })
)

const throttled: Of<Situation> = oneOf(
  situation({
    link: "http",
    server: having(
      anyModern,
      quirk({ _tag: "Status", on: "probe", times: brief, status: pick(429, 408, 502, 503, 504), headers: wait })
    )
  }),
  situation({
    link: "http",
    server: having(
      anyEra,
      quirk({ _tag: "Status", on: pick("call", "any"), times: brief, status: pick(429, 408, 503), headers: wait })
    ),
    rounds: again
  })
)

const sessionLost: Of<Situation> = situation({
  link: "http",
  server: having(
    anyLegacy,
    quirk({ _tag: "LosesSession", after }),
    quirk({ _tag: "RefusesSession", status: pick(404, 404, 404, 400), id: pick(undefined, undefined, "own") })
  ),
  rounds: pick([1, 1, 1], [1, 3, 1])
})

/** The server is no longer what the client has learnt, in this run or on an earlier day. */
const changed: Of<Situation> = oneOf(
  situation({
    server: having(pick([modern]), quirk({ _tag: "Redeploys", after: 1, versions: anyLegacy })),
    rounds: again
  }),
  situation({
    server: having(anyLegacy, quirk({ _tag: "Redeploys", after: 1, versions: [modern] })),
    rounds: again
  }),
  situation({
    server: having(anyModern, quirk({ _tag: "Redeploys", after: 1, versions: [future], live: true })),
    speaks: pick(Spec.upTo(future), dual),
    rounds: pick([1, 1, 1], [1, 3, 1])
  }),
  situation({ server: having(pick([modern], [future])), stored: "2025-11-25" }),
  situation({ server: having(oneOf(anyLegacy, pick([future]))), stored: modern })
)

/** No version is mutual, or something in front of the server keeps the client out. */
const apart: Of<Situation> = oneOf(
  situation({
    link: "http",
    server: having(
      anyEra,
      oneOf(quirk({ _tag: "Status", on: "any", status: pick(401, 403) }), quirk({ _tag: "Silent", on: "any" }))
    )
  }),
  situation({ server: having(pick([future])), rounds: [1] }),
  situation({ link: "stream", server: having(anyEra, quirk({ _tag: "Result", on: "any", result: {}, id: 0 })) }),
  situation({ link: "http", server: behind(legacy, { _tag: "SseOnly", guarded: true }) }),
  // An HTTP+SSE stream that never opens.
  situation({
    link: "http",
    server: behind(legacy, { _tag: "SseOnly" }),
    faults: [{ _tag: "Drop", to: "server", nth: 2 }]
  }),
  // A gateway that refuses the very version that it lists.
  situation({
    server: having(anyModern, quirk({ _tag: "Error", on: "any", code: -32022, data: { supported: [modern] } }))
  }),
  situation({ server: having(pick([future])), speaks: [modern], rounds: [1] }),
  situation({ server: having(anyLegacy), speaks: pick([modern], ["2025-06-18"], ["2025-03-26"]) })
)

/** A call that may have run, and has no result. */
const spoiled: Of<Situation> = oneOf(
  situation({
    server: having(
      anyEra,
      Arbitrary.map(Parts.failing, (it) => ({ ...it, times: 1 }))
    ),
    rounds: again
  }),
  situation({
    server: having(anyEra, quirk({ _tag: "Exits", on: "call", times: 1, afterRunning: true })),
    rounds: again
  }),
  situation({
    link: "http",
    server: having(
      anyEra,
      quirk({
        _tag: "Error",
        on: "call",
        times: 1,
        afterRunning: true,
        code: plainCode,
        status: pick(400, 404, 400, 500)
      })
    ),
    rounds: again
  }),
  // A handler's error that looks like the loss of a session.
  situation({
    link: "http",
    server: having(
      anyLegacy,
      quirk({ _tag: "Error", on: "call", times: 1, afterRunning: true, code: plainCode, status: pick(400, 400, 404) })
    ),
    rounds: again
  }),
  situation({
    link: "http",
    server: having(anyEra, quirk({ _tag: "Status", on: "call", times: 1, status: pick(502, 504, 500) })),
    rounds: again
  })
)

/** Coincidences that chance alone would seldom find. */
const corner = pick<Situation>(
  // A race that is answered out of order.
  {
    link: "stream",
    server: behind(legacy, { _tag: "SlowStart", ms: 4500 }),
    faults: [{ _tag: "Reorder", to: "client", nth: 0 }]
  },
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
  { link: "stream", server: behind(dual, { _tag: "SlowStart", ms: 4500 }, { _tag: "Sticks" }) },
  // A server that the opening leaves in an era with no mutual version.
  {
    link: "stream",
    server: behind(
      [future, ...legacy],
      { _tag: "Sticks", strict: true },
      { _tag: "Lists", versions: [future, ...legacy] }
    )
  },
  // A refusal that comes when the next step has been taken: with a mutual version, and with none before a hang-up.
  {
    link: "stream",
    server: behind(
      dual,
      { _tag: "SlowStart", ms: 4500 },
      { _tag: "Error", on: "early", times: 1, code: -32022, data: { supported: [modern] } }
    )
  },
  {
    link: "stream",
    server: behind([future], { _tag: "SlowStart", ms: 4500 }),
    faults: [{ _tag: "Close", to: "client", nth: 1 }]
  },
  { server: presets["effect 4.2 legacy"] },
  { server: behind(dual, { _tag: "Error", on: "call", code: -32020 }) },
  { link: "http", server: behind(dual, { _tag: "Status", on: "call", status: 400 }) },
  { link: "http", server: behind(dual, { _tag: "Status", on: "call", status: 429 }) }
)

/** A reply that opens as an event stream, and fills late or never. */
const stalled: Of<Situation> = oneOf(
  situation({
    link: "http",
    server: behind(
      legacy,
      { _tag: "Error", on: "probe", code: -32601, status: 200 },
      { _tag: "StreamsReplies", probeMs: 9100 }
    )
  }),
  situation({
    link: "http",
    server: having(anyLegacy, quirk({ _tag: "Silent", on: pick("probe", "probe", "any"), streams: true }))
  }),
  situation({
    link: "http",
    server: having(anyEra, quirk({ _tag: "StreamsReplies", probeMs: pick(5000, 9100, 15_000) }))
  })
)

const situated = (options: Options, situations: Of<Situation>): Of<Scenario> =>
  Arbitrary.flatMap(situations, ({ speaks, link, server, ...rest }) =>
    shape<Scenario>({
      link: linkOf(options, link),
      client: shape<ClientPeer>({
        versions: options.versions ?? speaks ?? pick(dual, dual, Spec.upTo(future)),
        opening: options.opening ?? pick(undefined, undefined, undefined, "lazy")
      }),
      server: Arbitrary.map(habits, (more) => ({ ...server, quirks: [...server.quirks, ...more] })),
      rounds,
      faults: [],
      ...rest
    })
  )

/** A scenario that tests a client. */
export const clientScenario = (options: Options = {}): Of<Scenario> => {
  const { field = false, opening = field ? pick(undefined, undefined, undefined, "lazy", "pinned") : undefined } =
    options
  const common = {
    link: linkOf(options),
    client: shape<ClientPeer>({ versions: options.versions ?? Parts.versions, opening }),
    rounds
  }
  if (!field) return shape<Scenario>({ ...common, server: Parts.lawfulServer, faults: upTo(1, gentle) })
  const wild = shape<Scenario>({
    ...common,
    server: Parts.server,
    faults: Parts.faults,
    restartable: pick(undefined, undefined, undefined, false),
    credentials: pick(undefined, true),
    stored: pick(...Array<undefined>(10), modern, "2025-11-25")
  })
  return weighted(
    [8, wild],
    [8, situated(options, everyday)],
    [3, situated(options, throttled)],
    [2, situated(options, sessionLost)],
    [2, situated(options, changed)],
    [3, situated(options, spoiled)],
    [2, situated(options, apart)],
    [1, situated(options, stalled)],
    [1, situated(options, corner)]
  )
}
