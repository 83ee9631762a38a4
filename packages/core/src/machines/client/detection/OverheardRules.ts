/**
 * A lazy call that is slow to be answered has a probe sent after it. If the call then gets a modern error, that shows
 * the era as well as the probe's own answer would, so a slow server gets the same verdict as a quick one.
 */
import { mutual } from "../Answer.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Answered, Move } from "./Model.ts"
import { best, enter, onStream, skipProbe } from "./Moves.ts"
import { offersModern } from "./ProbeRules.ts"
import { overtakes } from "./RaceRules.ts"

type Overheard = Omit<Answered, "to">

/** Whether a call's answer tells the negotiation anything that it does not know. */
export const isNews = (input: Overheard): boolean =>
  input.state.phase === "probing" &&
  onStream(input.state) &&
  input.answer.error !== undefined &&
  (input.state.modern ? offersModern(input) : overtakes(input))

export const overheardRules: ReadonlyArray<Rule<Overheard, Move>> = [
  {
    id: "overheard.listed",
    given: "While the probe is out on a shared stream, an earlier call gets -32022 with a mutual modern version",
    outcome: "The server is modern: use that version, whatever becomes of the probe",
    spec: Spec.negotiation,
    when: offersModern,
    decide: ({ state, config, answer }) => skipProbe(state, best(mutual(config.modern, answer)), false)
  },
  {
    id: "overheard.modern",
    given:
      "While the probe is out on a shared stream, an earlier call gets any other modern error that lists no mutual legacy version",
    outcome: "The server is modern: wait for the probe, with no fallback",
    spec: Spec.stdio,
    when: otherwise,
    decide: ({ state }) => enter({ ...state, modern: true }, "probing")
  }
]
