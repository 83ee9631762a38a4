/** How a negotiation opens. */
import type { Config } from "../ClientConfig.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Move, Prior, State } from "./Model.ts"
import { best, initialize, probe, skipProbe } from "./Moves.ts"

interface Starting {
  readonly state: State
  readonly config: Config
  readonly prior: Prior | undefined
  /** The prior's version, or "" if it has none. */
  readonly version: string
}

export const startRules: ReadonlyArray<Rule<Starting, Move>> = [
  {
    id: "start.legacy",
    given: "The client speaks no modern version",
    outcome: "Open with initialize",
    spec: Spec.handshake,
    when: ({ config }) => config.modern.length === 0,
    decide: ({ state }) => initialize(state)
  },
  {
    id: "start.known-modern",
    given: "A modern version is stored, or a call's -32022 listed one",
    outcome: "Use it without a probe",
    spec: Spec.eras,
    when: ({ config, version }) => config.modern.includes(version),
    decide: ({ state, prior, version }) => skipProbe(state, version, prior?._tag === "Stored")
  },
  {
    id: "start.stored-legacy",
    given: "A legacy version is stored",
    outcome: "Skip the probe and open with initialize",
    spec: Spec.eras,
    when: ({ config, prior, version }) => prior?._tag === "Stored" && config.legacy.includes(version),
    // The offer is still our newest, so that a server that has moved on within the era is not held back.
    decide: ({ state }) => initialize({ ...state, grounds: "stored" })
  },
  {
    id: "start.shown-legacy",
    given: "A call's refusal showed that the server is legacy",
    outcome: "Fall back to initialize",
    spec: Spec.http,
    when: ({ config, prior, version }) =>
      config.legacy.includes(version) || (prior?._tag === "Refused" && config.legacy.length > 0),
    decide: ({ state, config, version }) => initialize({ ...state, grounds: "refused" }, version || best(config.legacy))
  },
  {
    id: "start.assume",
    given: "The opening is lazy or the version is pinned, and nothing has cast doubt on it",
    outcome: "Send the first request as modern, with no probe",
    spec: Spec.negotiation,
    when: ({ config, prior }) =>
      (config.opening === "lazy" || config.mode === "pinned") && (prior === undefined || prior._tag === "Stored"),
    decide: ({ state, config }) => skipProbe(state, best(config.modern), true)
  },
  {
    id: "start.probe",
    given: "Nothing is known or assumed of the server, or its verdict is in doubt",
    outcome: "Probe with server/discover",
    spec: Spec.stdio,
    field:
      "Many released legacy servers run an uninitialised tools/call, so the real request is not the default opening.",
    when: otherwise,
    decide: ({ state }) => probe(state)
  }
]
