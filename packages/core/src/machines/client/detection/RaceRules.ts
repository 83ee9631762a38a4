/**
 * After silence on a shared stream, the probe and `initialize` are both open, and their answers come in either order.
 * The first is held until the second comes or a short wait ends, so that the order does not change the verdict.
 */
import { hasStatus, isModernRefusal, mutual, namesVersions } from "../Answer.ts"
import { firstMatch, otherwise, type Rule, Spec } from "../../Rule.ts"
import { handshakeRules } from "./HandshakeRules.ts"
import type { Answered, Move, State } from "./Model.ts"
import { acceptedIn, afterRefusal, confirm, enter, patienceMs, probe, restart } from "./Moves.ts"
import { type Heard, offersLegacy, offersModern, probeRules } from "./ProbeRules.ts"

const isProbe = ({ to }: Answered): boolean => to.method === "server/discover"

/** Whether the answer to a modern request rules out the handshake. */
export const overtakes = (input: Heard): boolean =>
  offersModern(input) || isModernRefusal(input.answer) || (namesVersions(input.answer) && !offersLegacy(input))

/** The held answer, as if it had just come. */
export const released = (state: State): Answered => {
  const { to, answer } = state.held as NonNullable<State["held"]>
  return { state: { ...state, held: null, open: [] }, config: state.config, to, answer }
}

/** Decides on one answer alone, by the rules that apply when there is no race. */
export const alone = (input: Answered): Move =>
  firstMatch(isProbe(input) ? probeRules : handshakeRules, input).decide(input)

/** Both answers of a finished race. */
const halves = (input: Answered): { readonly probed: Answered; readonly initialized: Answered } => {
  const held = released(input.state)
  const latest = { ...input, state: held.state }
  return isProbe(input) ? { probed: latest, initialized: held } : { probed: held, initialized: latest }
}

const mayRestart = (state: State): boolean => state.config.traits.restartable && !state.restartedForEra

/** A session at a version that we do not speak counts only if a restart can get rid of it. */
const bothSucceeded = (input: Answered): boolean => {
  const { probed, initialized } = halves(input)
  const { state, answer } = initialized
  return offersModern(probed) && (mayRestart(state) ? answer.result : acceptedIn(state, answer)) !== undefined
}

const hold = ({ state, to, answer }: Answered): State => ({ ...state, held: { to, answer } })

/** An error with no id counts as the probe's answer, until the probe gets one of its own. */
const isFirst = (input: Answered): boolean =>
  input.state.phase === "racing" && (isProbe(input) || input.state.held === null)

/** A race on HTTP, where the probe's reply is an empty event stream. Exchanges are apart, so no era sticks. */
export const httpRaceRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "race.http-modern",
    given: "On HTTP, the probe gets a modern answer after initialize was sent",
    outcome: "Decide by the probe's answer",
    spec: Spec.http,
    when: (input) => isProbe(input) && overtakes(input),
    decide: alone
  },
  {
    id: "race.http-other",
    given: "On HTTP, the probe's reply ends in any other way after initialize was sent",
    outcome: "Decide by the answer to initialize",
    spec: Spec.http,
    when: isProbe,
    decide: ({ state }) =>
      state.held === null
        ? enter(state, "handshaking", "silence", patienceMs(state, "initialize"))
        : alone(released(state))
  },
  {
    id: "race.http-refused",
    given: "On HTTP, initialize gets 400, 404, 405, or an error under 200, while the probe is open",
    outcome: "It may be a slow modern server: wait for the probe",
    spec: Spec.http,
    when: ({ answer }) => hasStatus(answer, 400, 404, 405) || (hasStatus(answer, 200) && answer.error !== undefined),
    decide: (input) => enter(hold(input), "lingering", "linger")
  }
]

export const raceRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "race.probe-wins",
    given: "The probe gets a modern answer, and it has no mutual version or initialize has failed",
    outcome: "Decide by the probe's answer",
    spec: Spec.stdio,
    when: (input) =>
      isFirst(input)
        ? isProbe(input) && overtakes(input) && !offersModern(input)
        : overtakes(halves(input).probed) && !bothSucceeded(input),
    decide: (input) => alone(isFirst(input) ? input : halves(input).probed)
  },
  {
    id: "race.late-modern",
    given: "The probe is answered first, with a mutual modern version",
    outcome: "The late answer counts: see what becomes of initialize",
    spec: Spec.stdio,
    field: "A server that starts slowly is silent for longer than any probe timeout.",
    when: (input) => isFirst(input) && isProbe(input) && offersModern(input),
    decide: (input) => enter(hold(input), "overtaking", "linger", input.config.probeTimeoutMs)
  },
  {
    id: "race.late-legacy",
    given: "The probe is answered first, and not as a modern server does",
    outcome: "The server is legacy: go on with the handshake",
    spec: Spec.stdio,
    when: (input) => isFirst(input) && isProbe(input),
    decide: (input) => afterRefusal(input, enter(input.state, "handshaking"))
  },
  {
    id: "race.initialize-first",
    given: "initialize is answered first",
    outcome: "Give the probe a last moment",
    spec: Spec.stdio,
    field: "Servers that handle requests concurrently may answer them out of order.",
    when: isFirst,
    decide: (input) => enter(hold(input), "lingering", "linger", Math.ceil(input.config.probeTimeoutMs / 10))
  },
  {
    id: "race.both-restart",
    given: "The probe and initialize both succeeded, and the transport can restart",
    outcome: "Restart, and probe with no fallback",
    spec: Spec.eras,
    field: "Some dual-era servers stay legacy once they have accepted initialize.",
    when: (input) => bothSucceeded(input) && mayRestart(input.state),
    decide: (input) => {
      const version = mutual(input.config.modern, halves(input).probed.answer)[0]
      return restart(probe({ ...input.state, modern: true, restartedForEra: true, tried: [] }, version))
    }
  },
  {
    id: "race.both-keep",
    given: "The probe and initialize both succeeded, and the transport cannot restart",
    outcome: "Keep the legacy session, since the server may be stuck in it",
    spec: Spec.eras,
    field: "Some dual-era servers stay legacy once they have accepted initialize.",
    when: bothSucceeded,
    decide: (input) => {
      const { state, to, answer } = halves(input).initialized
      return confirm({ ...state, grounds: "guess" }, to, answer)
    }
  },
  {
    id: "race.handshake-wins",
    given: "Both are answered, and the probe not as a modern server does",
    outcome: "Decide by the answer to initialize",
    spec: Spec.stdio,
    when: otherwise,
    decide: (input) => {
      const { initialized } = halves(input)
      return alone({ ...initialized, state: { ...initialized.state, grounds: "refused" } })
    }
  }
]
