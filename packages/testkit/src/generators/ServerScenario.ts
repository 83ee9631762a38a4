/**
 * Scenarios that test a server. Most put one rule to the test with a request beside the call, so that the server must
 * both judge that request rightly and go on to answer the call.
 */
import * as Arbitrary from "effect/Arbitrary"
import type { ClientPeer, Quirk } from "../peers/ClientQuirk.ts"
import type { ServerPeer } from "../peers/ServerQuirk.ts"
import type { Scenario } from "../Scenario.ts"
import * as Spec from "../Spec.ts"
import { each, type Of, oneOf, pick, shape, upTo, weighted } from "./Choice.ts"
import * as Parts from "./Parts.ts"
import type { Options } from "./Parts.ts"

const { dual, future, gentle, legacy, linkOf, modern, rounds, versions } = Parts

const client = shape<ClientPeer>
const quirk = shape<Quirk>

const anyClient = client({
  versions: oneOf(versions, versions, pick(["2024-01-01"], ["2025-12-31", ...legacy])),
  opening: pick(undefined, "lazy", "pinned"),
  quirks: oneOf(pick([]), upTo(2, Parts.clientQuirk))
})

const also = (...methods: ReadonlyArray<string>): Of<Quirk> => quirk({ _tag: "AlsoSends", method: pick(...methods) })
const header = (on: string | undefined, value: Of<string | null>, name = Spec.versionHeader): Of<Quirk> =>
  quirk({ _tag: "Header", name, value, on })

const batches = (on: string): Of<Quirk> => quirk({ _tag: "Batches", on })

const malformed = pick("foobar", "", "2025/11/25", "2025-11-25, 2025-06-18")
const unsupported = pick(future, "2025-12-31", "2024-01-01")

/** The header table, and the end of a session. */
const inSession = client({
  versions: legacy,
  quirks: weighted(
    [2, each(also("ping"), header("ping", malformed))],
    [2, each(also("ping"), header("ping", unsupported))],
    [2, each(header(undefined, pick("2025-06-18", "2025-03-26")))],
    [2, each(header(undefined, pick(null)))],
    // Only 2025-03-26 has batches, so one shows which version a server takes a missing header to mean.
    [
      1,
      each(also("ping"), batches("ping"), also("tools/list"), batches("tools/list"), header("tools/list", pick(null)))
    ],
    [2, each(also("ping"), header("ping", pick(null), Spec.sessionHeader))],
    [2, each(quirk({ _tag: "AlsoRequests", method: "DELETE" }))]
  )
})

/** The rest of a legacy client's ways, on either link. */
const legacyClient = client({
  versions: pick(legacy, ...legacy.map(Spec.upTo), ["2025-12-31", ...legacy]),
  quirks: weighted<ReadonlyArray<Quirk>>(
    [4, pick([])],
    [6, each(also("ping", "initialize", "server/discover", "logging/setLevel", "resources/subscribe", "unknown"))],
    [1, each(pick<Quirk>({ _tag: "SkipsHandshake" }), also("server/discover", "ping"))],
    [1, each(pick<Quirk>({ _tag: "Batches" }))]
  )
})

/** A handshake has its version in the body, so the header on it may be anything. */
const eagerHeader = client({
  versions: ["2025-12-31", ...legacy],
  quirks: each(header("initialize", pick("2025-12-31", "2025-11-25")))
})

const mismatched = client({
  versions: dual,
  quirks: oneOf(
    each(also("tools/list"), header("tools/list", pick(null, "2025-11-25", future))),
    each(also("tools/list"), header("tools/list", pick(null, "other"), "mcp-method")),
    each(header(undefined, pick(null, "other"), "mcp-name"))
  )
})

const modernClient = weighted(
  [1, client({ versions: pick(dual, [modern]), opening: pick(undefined, "lazy"), quirks: upTo(1, also("ping")) })],
  [1, client({ versions: Spec.upTo(future), quirks: upTo(1, pick<Quirk>({ _tag: "FallsBackOnModernError" })) })],
  [
    1,
    client({
      versions: dual,
      quirks: each(
        also("tools/list"),
        oneOf(
          quirk({ _tag: "Meta", key: Spec.capabilitiesKey, value: null, on: "tools/list" }),
          quirk({ _tag: "Meta", key: Spec.capabilitiesKey, value: null, on: "tools/list" }),
          quirk({ _tag: "Meta", key: Spec.versionKey, value: pick(future, "foobar"), on: "tools/list" })
        )
      )
    })
  ]
)

/** A scenario that tests a server. */
export const serverScenario = (options: Options = {}): Of<Scenario> => {
  const scenario = (peer: Of<ClientPeer>, speaks: Of<ReadonlyArray<string>>, link?: Scenario["link"]): Of<Scenario> =>
    shape<Scenario>({
      link: linkOf(options, link),
      client: peer,
      server: shape<ServerPeer>({ versions: options.versions ?? speaks, quirks: [] }),
      rounds,
      faults: upTo(1, gentle)
    })
  const wild = Arbitrary.flatMap(scenario(anyClient, versions), (drawn) =>
    shape<Scenario>({ ...drawn, faults: options.field ? Parts.faults : drawn.faults })
  )
  return weighted(
    [4, wild],
    [5, scenario(legacyClient, pick(dual, legacy, Spec.upTo("2025-06-18"), dual, [modern]))],
    [5, scenario(modernClient, pick(dual, dual, [modern], dual, legacy))],
    [6, scenario(inSession, pick(dual, legacy), "http")],
    [1, scenario(mismatched, pick(dual, [modern]), "http")],
    [options.field ? 1 : 0, scenario(eagerHeader, pick(dual, legacy), "http")]
  )
}
