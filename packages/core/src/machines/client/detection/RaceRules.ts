/**
 * After silence on a shared stream, the probe and `initialize` are both open, and their answers come in either order.
 * The first is held until the second comes or a short wait ends, so that the order does not change the verdict.
 */
import { isModernRefusal, mutual, namesVersions } from "../Answer.ts"
import { firstMatch, otherwise, type Rule, Spec } from "../../Rule.ts"
import { handshakeRules } from "./HandshakeRules.ts"
import type { Answered, Move, State } from "./Model.ts"
import { acceptedIn, confirm, enter, probe, restart } from "./Moves.ts"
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

const bothSucceeded = (input: Answered): boolean => {
  const { probed, initialized } = halves(input)
  return offersModern(probed) && initialized.answer.result !== undefined
}

const hold = ({ state, to, answer }: Answered): State => ({ ...state, held: { to, answer } })

const isFirst = ({ state }: Answered): boolean => state.phase === "racing"

export const raceRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "race.late-modern",
    given: "The probe is answered first, and as only a modern server does",
    outcome: "The late answer counts: see what becomes of initialize",
    spec: Spec.stdio,
    field: "A server that starts slowly is silent for longer than any probe timeout.",
    when: (input) => isFirst(input) && isProbe(input) && overtakes(input),
    decide: (input) => enter(hold(input), "overtaking", "linger", input.config.probeTimeoutMs)
  },
  {
    id: "race.late-legacy",
    given: "The probe is answered first, in any other way",
    outcome: "The server is legacy: go on with the handshake",
    spec: Spec.stdio,
    when: (input) => isFirst(input) && isProbe(input),
    decide: ({ state }) => enter({ ...state, grounds: "refused" }, "handshaking")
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
    given: "Both succeeded, and the transport can restart",
    outcome: "Restart, and probe with no fallback",
    spec: Spec.eras,
    field: "Some dual-era servers stay legacy once they have accepted initialize.",
    when: (input) => bothSucceeded(input) && input.config.traits.restartable && !input.state.restartedForEra,
    decide: (input) => {
      const version = mutual(input.config.modern, halves(input).probed.answer)[0]
      return restart(probe({ ...input.state, modern: true, restartedForEra: true, tried: [] }, version))
    }
  },
  {
    id: "race.both-keep",
    given: "Both succeeded, and the transport cannot restart",
    outcome: "Keep the legacy session, since the server may be stuck in it",
    spec: Spec.eras,
    field: "Some dual-era servers stay legacy once they have accepted initialize.",
    when: (input) => bothSucceeded(input) && acceptedIn(input.state, halves(input).initialized.answer) !== undefined,
    decide: (input) => {
      const { state, to, answer } = halves(input).initialized
      return confirm({ ...state, grounds: "guess" }, to, answer)
    }
  },
  {
    id: "race.probe-wins",
    given: "Both are answered, the probe as only a modern server does",
    outcome: "Decide by the probe's answer",
    spec: Spec.stdio,
    when: (input) => overtakes(halves(input).probed),
    decide: (input) => alone(halves(input).probed)
  },
  {
    id: "race.handshake-wins",
    given: "Both are answered, the probe in any other way",
    outcome: "Decide by the answer to initialize",
    spec: Spec.stdio,
    when: otherwise,
    decide: (input) => {
      const { initialized } = halves(input)
      return alone({ ...initialized, state: { ...initialized.state, grounds: "refused" } })
    }
  }
]
