/** How a control ends: with an answer, or with silence. */
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Answer } from "../Answer.ts"
import { controlOf } from "../call/Proof.ts"
import { judge } from "./AnswerRules.ts"
import type { Control, Open, Turn } from "./Model.ts"
import { doubt, doubted, isCurrent, sentOf, update } from "./Moves.ts"
import { begin } from "./Negotiation.ts"

/** The calls that are waiting for a control, or may yet need it. */
const servedBy = ({ state }: Turn, { under, method }: Control): ReadonlyArray<Open> =>
  state.calls.filter(
    (open) =>
      (open.stage === "checking" || open.stage === "out") &&
      open.under?.id === under.id &&
      controlOf(sentOf(open, {})) === method
  )

const isBehindNegotiation = ({ state }: Turn, { under }: Control): boolean =>
  under.stream !== null && state.negotiation !== null

/** Whether a control can be let go. During a negotiation on its stream, its answer could be taken for the probe's. */
export const isSpare = (turn: Turn, control: Control): boolean =>
  !isBehindNegotiation(turn, control) && servedBy(turn, control).length === 0

export const dropControl = ({ state, commands }: Turn, control: Control): void => {
  state.controls = state.controls.filter(({ ref }) => ref !== control.ref)
  commands.push({ _tag: "StopTimer", timer: control.ref }, { _tag: "Abandon", ref: control.ref })
}

/** Judges the calls that were waiting for a control. */
export const settle = (turn: Turn, control: Control, answer: Answer): void => {
  const served = servedBy(turn, control)
  dropControl(turn, control)
  for (const open of served) if (open.stage === "checking") judge(turn, { ...open, control: answer })
  // Terms that are kept may be lost later, so a later refusal gets a control of its own.
  if (isCurrent(turn.state, control.under)) return
  for (const open of served) if (open.stage === "out") update(turn, { ...open, control: answer })
}

interface Overdue {
  readonly turn: Turn
  readonly control: Control
}

const waitOn = ({ turn, control }: Overdue): void =>
  void turn.commands.push({ _tag: "StartTimer", timer: control.ref, ms: turn.state.config.probeTimeoutMs })

/** What to do when a control has gone unanswered for the probe timeout. */
export const controlRules: ReadonlyArray<Rule<Overdue, void>> = [
  {
    id: "control.behind",
    given: "A control is overdue on a stream, while a negotiation is in progress",
    outcome: "A stream answers in order, so keep waiting",
    spec: Spec.stdio,
    when: ({ turn, control }) => isBehindNegotiation(turn, control),
    decide: waitOn
  },
  {
    id: "control.slow",
    given: "A control is overdue on a stream, under a guess that is not pinned and has not been given up",
    outcome: "Negotiate now. A late answer to the control still counts",
    spec: Spec.stdio,
    when: ({ turn: { state }, control: { under } }) =>
      under.stream !== null && isCurrent(state, under) && state.config.mode !== "pinned",
    decide: (input) => {
      const { turn, control } = input
      waitOn(input)
      doubt(turn, control.under, doubted, turn.decisions.at(-1))
      begin(turn, servedBy(turn, control)[0] as Open)
    }
  },
  {
    id: "control.silent",
    given: "A control is overdue on HTTP, at a pinned version, or after the negotiation that it led to",
    outcome: "It proves nothing",
    spec: Spec.timeouts,
    when: otherwise,
    decide: ({ turn, control }) => settle(turn, control, { silence: true })
  }
]
