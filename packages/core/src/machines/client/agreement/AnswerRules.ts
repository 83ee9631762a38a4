/** What a connection does about `Call`'s judgement of an answer, which knows of no other call and no later verdict. */
import type { Decision } from "../../../protocol/Decision.ts"
import { implementationOf, Meta, metaOf } from "../../../protocol/Envelope.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Answer } from "../Answer.ts"
import * as Call from "../Call.ts"
import type { Agreed, Open, Turn } from "./Model.ts"
import {
  apply,
  doubt,
  doubted,
  fail,
  hasControl,
  isWatched,
  methodOf,
  remove,
  sendControl,
  sentOf,
  underOf,
  update
} from "./Moves.ts"

interface Judged {
  readonly turn: Turn
  /** The call, which holds the answer and is no longer out. */
  readonly open: Open
  readonly under: Agreed
  readonly command: Call.Command
  readonly decision: Decision
}

type Of<Tag> = Extract<Call.Command, { _tag: Tag }>

const controlIn = ({ command }: Judged): string | undefined => (command._tag === "Fail" ? command.control : undefined)

/** The store forgets at once, since this client may never negotiate again. */
const distrust = ({ turn, under, decision }: Judged): void => {
  if (doubt(turn, under, doubted, decision)) turn.commands.push({ _tag: "Forget" })
}

const deliver = (input: Judged): void => {
  const { turn, open, under, command, decision } = input
  const { state } = turn
  const result = open.wish.notification ? undefined : open.answer?.result
  let warning: string | undefined
  if ((command as Of<"Deliver">).doubt) {
    distrust(input)
    warning = `The result of ${methodOf(open, under)} has no resultType, so the server may not speak ${under.terms.revision.version}.`
  } else if (result !== undefined && state.agreed?.id === under.id && state.agreed.serverInfo === null) {
    const serverInfo = implementationOf(metaOf(result)[Meta.serverInfo])
    state.agreed = { ...state.agreed, assumed: false, serverInfo, trace: [...under.trace, decision] }
  }
  remove(turn, open)
  const agreed = state.agreed?.id === under.id ? state.agreed : under
  turn.commands.push({ _tag: "Deliver", call: open.call, agreed, result, warning })
}

export const answerRules: ReadonlyArray<Rule<Judged, void>> = [
  {
    id: "answer.deliver",
    given: "The call has its result",
    outcome: "End the call. A result in the era's own form bears out a guess",
    spec: Spec.resultType,
    when: ({ command }) => command._tag === "Deliver",
    decide: deliver
  },
  {
    id: "answer.own-control",
    given: "A control is called for, and the call is itself that request, which changes nothing",
    outcome: "Let its answer stand as the control's",
    spec: Spec.errors,
    when: (input) => controlIn(input) === methodOf(input.open, input.under),
    decide: ({ turn, open }) => judge(turn, { ...open, control: open.answer })
  },
  {
    id: "answer.control",
    given: "A control is called for, and one is out or can still be sent on the call's terms",
    outcome: "Wait for it. One control serves every call that was refused on those terms",
    spec: Spec.errors,
    when: (input) => {
      const { turn, under } = input
      const isOut = hasControl(turn.state, under, controlIn(input))
      // A stream's terms are those of its process, which a negotiation may have changed.
      const isIntact =
        under.stream === null || (under.stream === turn.state.stream && turn.state.agreed?.id === under.id)
      return controlIn(input) !== undefined && (isOut || isIntact)
    },
    decide: (input) => {
      update(input.turn, input.open)
      sendControl(input.turn, input.under, controlIn(input) as string)
    }
  },
  {
    id: "answer.pending",
    given: "The call has failed on a stream under a guess, while a negotiation is checking that guess",
    outcome: "Hold its error until the negotiation ends, as that may find the cause",
    spec: Spec.stdio,
    when: ({ turn, open, command }) => command._tag === "Fail" && isWatched(open) && turn.state.negotiation !== null,
    decide: ({ turn, open, command }) => {
      update(turn, { ...open, stage: "failing", failure: (command as Of<"Fail">).failure })
      turn.commands.push({ _tag: "Hold", call: open.call })
    }
  },
  {
    id: "answer.fail",
    given: "The call has failed",
    outcome: "End the call. If it casts doubt on the latest verdict, give that up and forget it",
    spec: Spec.errors,
    when: ({ command }) => command._tag === "Fail",
    decide: (input) => {
      const { turn, open, under, command, decision } = input
      if ((command as Of<"Fail">).doubt) distrust(input)
      fail(turn, open, (command as Of<"Fail">).failure, [...under.trace, decision])
    }
  },
  {
    id: "answer.renegotiate",
    given: "The call needs other terms",
    outcome:
      "Give up its verdict, unless another call has, and send it under the next. Correcting a guess does not count as its one negotiation",
    spec: Spec.eras,
    when: ({ command }) => command._tag === "Renegotiate",
    decide: ({ turn, open, under, command, decision }) => {
      const { prior, unlessChanged = null } = command as Of<"Renegotiate">
      doubt(turn, under, prior, decision)
      const history = under.assumed ? { ...open.history, renegotiated: false } : open.history
      // Another call's guess is no check on this one's.
      update(turn, { ...open, history, stage: "ready", wary: true, failure: unlessChanged })
    }
  },
  {
    id: "answer.later",
    given: "The call is to be sent again after a wait, or after the tools have been listed",
    outcome: "Wait, and then send it under the verdict of that time",
    spec: Spec.http,
    when: otherwise,
    decide: ({ turn, open, command }) => {
      const isRetry = command._tag === "Retry"
      update(turn, { ...open, stage: isRetry ? "pausing" : "relisting" })
      turn.commands.push(
        isRetry ? { _tag: "StartTimer", timer: open.ref, ms: command.ms } : { _tag: "Relist", call: open.call }
      )
    }
  }
]

/** Has `Call` judge the answer that a call holds, and acts on it. */
export const judge = (turn: Turn, open: Open): void => {
  const sent = sentOf(open, open.answer as Answer)
  const { state: history, command, decision } = Call.step(turn.state.config, open.history, sent)
  turn.decisions.push(decision)
  const judged = history === open.history ? open : { ...open, history }
  apply(answerRules, { turn, open: judged, under: underOf(open), command, decision }, decision.rule)
}
