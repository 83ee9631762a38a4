/** What the answers to `initialize` and to `notifications/initialized` mean. */
import { quote } from "../../../protocol/Envelope.ts"
import { Code } from "../../../protocol/JsonRpc.ts"
import { isVersion } from "../../../protocol/Revision.ts"
import { type Answer, hasCode, hasStatus, listedIn, mutual } from "../Answer.ts"
import * as Failure from "../Failure.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Answered, Move, State } from "./Model.ts"
import { acceptedIn, best, confirm, fail, first, initialize, probe, restart, settleLegacy, untried } from "./Moves.ts"
import { offersModern } from "./ProbeRules.ts"

const isModernError = (answer: Answer): boolean => hasCode(answer, Code.UnsupportedVersion, Code.HeaderMismatch)

const isAboutVersion = (answer: Answer): boolean =>
  listedIn(answer).length > 0 ||
  /protocol.?version|version.*support|support.*version/i.test(answer.error?.message.slice(0, 500) ?? "")

/** Whether a refusal of `initialize` is worth a second probe: it is modern, and does not point at legacy alone. */
const pointsAtModern = ({ state, config, answer }: Answered): boolean =>
  !state.probedAgain &&
  config.modern.length > 0 &&
  (mutual(config.modern, answer).length > 0 || (isModernError(answer) && listedIn(answer).length === 0))

/** What to offer next: from the server's list if it gave one, else our revisions older than the last offer. */
const nextOffers = ({ state, config, to, answer }: Answered): ReadonlyArray<string> => {
  if (listedIn(answer).length > 0) return untried(state, mutual(config.legacy, answer))
  const stepsDown = isAboutVersion(answer) && !isModernError(answer)
  return stepsDown ? untried(state, config.legacy.slice(config.legacy.indexOf(to.version) + 1)) : []
}

const refusal = ({ to, answer }: Answered): Failure.Failure => ({
  _tag: answer.error === undefined && !hasStatus(answer, 200, 202, 204) ? "ConnectionFailed" : "ProtocolViolation",
  message: `${Failure.answered(to.method, answer)} ${
    hasStatus(answer, 404, 405) ? "Check that the URL's path is the MCP endpoint." : "Check the server's logs."
  }`
})

export const handshakeRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "initialize.accepted",
    given: "A result with a legacy version that we speak",
    outcome: "Agreed: send notifications/initialized",
    spec: Spec.legacyNegotiation,
    when: ({ state, answer }) => acceptedIn(state, answer) !== undefined,
    decide: ({ state, to, answer }) => confirm(state, to, answer)
  },
  {
    id: "initialize.unspoken",
    given: "A result with any other version",
    outcome: "Disconnect, naming it and ours",
    spec: Spec.legacyNegotiation,
    when: ({ answer }) => answer.result !== undefined,
    decide: ({ state, config, answer }) => {
      const theirs = answer.result?.protocolVersion
      const what = `The server answered initialize with version ${quote(theirs, 40)}, which cannot be used for a session here.`
      return fail(state, Failure.mismatch(config, isVersion(theirs) ? [theirs] : [], what))
    }
  },
  {
    id: "initialize.modern",
    given: "An error that lists a mutual modern version, or -32022 or -32020 with no list; once",
    outcome: "The server is modern after all: probe again",
    spec: Spec.matrix,
    when: pointsAtModern,
    decide: ({ state, config, answer }) =>
      first(
        { _tag: "Forget" },
        probe({ ...state, modern: true, probedAgain: true }, mutual(config.modern, answer)[0] ?? best(config.modern))
      )
  },
  {
    id: "initialize.stuck",
    given: "-32022 that lists the very offer, from a process that has seen a modern request and can restart; once",
    outcome: "Restart and open with initialize",
    spec: Spec.eras,
    field: "Some dual-era servers stay modern once they have seen a modern request.",
    when: ({ state, config, to, answer }) =>
      config.traits.restartable &&
      state.grounds === "refused" &&
      !state.restartedForEra &&
      hasCode(answer, Code.UnsupportedVersion) &&
      listedIn(answer).includes(to.version) &&
      !offersModern({ config, answer }),
    decide: ({ state, to }) => restart(initialize({ ...state, restartedForEra: true }, to.version))
  },
  {
    id: "initialize.step-down",
    given: "An error about the version, with an offer left to make",
    outcome: "Offer the best version on its list, or else our next older one",
    spec: Spec.legacyNegotiation,
    field: "Some servers refuse an offer instead of making a counter-offer.",
    when: (input) => nextOffers(input).length > 0,
    decide: (input) => initialize(input.state, best(nextOffers(input)))
  },
  {
    id: "initialize.stale",
    given: "Any other refusal but a 404 or 405 with no JSON-RPC error, when the probe was skipped for a stored verdict",
    outcome: "Forget the verdict and probe",
    spec: Spec.eras,
    when: ({ state, answer }) =>
      state.grounds === "stored" && !state.probedAgain && (answer.error !== undefined || !hasStatus(answer, 404, 405)),
    decide: ({ state }) => first({ _tag: "Forget" }, probe({ ...state, grounds: "chosen", tried: [] }))
  },
  {
    id: "initialize.nothing-mutual",
    given: "An error about the version, with no offer left to make",
    outcome: "Fail, naming both lists",
    spec: Spec.legacyNegotiation,
    when: ({ answer }) => isModernError(answer) || isAboutVersion(answer),
    decide: ({ state, config, to, answer }) => fail(state, Failure.exhausted(config, to.method, answer))
  },
  {
    id: "initialize.try-sse",
    given: "400, 404 or 405 with no modern error",
    outcome: "Try the HTTP+SSE transport",
    spec: Spec.sse,
    when: ({ state, config, answer }) =>
      config.traits.fallback &&
      state.beforeFallback === null &&
      !state.modern &&
      hasStatus(answer, 400, 404, 405) &&
      !hasCode(answer, Code.MissingCapability),
    decide: (input) => {
      const { state, commands } = initialize(
        { ...input.state, tried: [], beforeFallback: refusal(input) },
        input.to.version
      )
      const wait = { _tag: "StartTimer", timer: "silence", ms: 3 * input.config.probeTimeoutMs } as const
      // The timer outlives the POST's, which `commands` stops, and runs until the stream is connected.
      const [stops, sends] = [commands.slice(0, -1), commands.slice(-1)]
      return {
        state: { ...state, timer: "silence" },
        commands: [...stops, wait, { _tag: "Connect", via: "fallback" }, ...sends]
      }
    }
  },
  {
    id: "initialize.refused",
    given: "Any other answer",
    outcome: "Fail with the first refusal",
    spec: Spec.handshake,
    when: otherwise,
    decide: (input) => fail(input.state, input.state.beforeFallback ?? refusal(input))
  }
]

/** Settles on the initialize result that was held while `notifications/initialized` travelled. */
export const settleHeld = (state: State): Move => settleLegacy(state, state.held?.answer ?? {})

export const confirmRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "initialized.delivered",
    given: "Any other answer to notifications/initialized",
    outcome: "The session is open",
    spec: Spec.handshake,
    field: "Servers answer it with 200, 202 or 204. If the session is gone already, the first call finds out.",
    when: otherwise,
    decide: ({ state }) => settleHeld(state)
  }
]
