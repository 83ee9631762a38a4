/**
 * What a client does with the answer to a call, once it has a verdict.
 *
 * Servers get redeployed and sessions get lost, and a lazy, pinned or stored version is only a guess, so every answer
 * is also evidence. One law bounds what may be done about it: a request runs at most once. `proofOf` alone says whether
 * an answer shows that the request did not run, and only the table that it leads to can send a request again.
 */
import { decisionOf, firstMatch, type RuleInfo } from "../Rule.ts"
import { describe } from "./Answer.ts"
import type { Event, State, Step } from "./call/Model.ts"
import { plainRules, unprovenRules } from "./call/OutcomeRules.ts"
import { proofOf } from "./call/Proof.ts"
import { refusalRules } from "./call/RefusalRules.ts"
import type { Config } from "./ClientConfig.ts"

export { type Command, type Event, initial, type State, type Step } from "./call/Model.ts"

/** Every rule: those for any answer, those for a refusal that is proved, and those for the rest. */
export const rules: ReadonlyArray<RuleInfo> = [...plainRules, ...refusalRules, ...unprovenRules]

const withProof = [...plainRules, ...refusalRules]
const withoutProof = [...plainRules, ...unprovenRules]

const evidenceOf = ({ answer, control }: Event): string => {
  if (answer.result !== undefined) return "a result"
  return control === undefined ? describe(answer) : `${describe(answer)}; the control got ${describe(control)}`
}

/** Takes one answer. */
export const step = (config: Config, state: State, call: Event): Step => {
  const input = { config, state, call, answer: call.answer }
  const rule = firstMatch(proofOf(call) === undefined ? withoutProof : withProof, input)
  const move = rule.decide(input)
  return {
    state: move.state,
    command: move.command,
    decision: decisionOf(rule, evidenceOf(call), `${call.method} ${call.version}`)
  }
}
