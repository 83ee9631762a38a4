/** What becomes of a call that is ready to go: whether it is sent, waits for a negotiation, or ends without one. */
import { allows } from "../../../protocol/Revision.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import { hasStatus } from "../Answer.ts"
import type { Failure } from "../Failure.ts"
import type { Agreed, Open, State, Turn } from "./Model.ts"
import { apply, doubt, doubted, fail, isWatched, methodOf, remove, underOf, update } from "./Moves.ts"
import { begin, negotiatedRules } from "./Negotiation.ts"

interface Ready {
  readonly turn: Turn
  readonly state: State
  readonly open: Open
}

/** The live agreement, for the rules below `send.negotiate`. */
const agreedIn = ({ state }: Ready): Agreed => state.agreed as Agreed

const hold = ({ turn, open }: Ready): void => {
  update(turn, { ...open, stage: "held" })
  turn.commands.push({ _tag: "Hold", call: open.call })
}

const hasChanged = (input: Ready): boolean => {
  const [before, now] = [underOf(input.open).terms, agreedIn(input).terms]
  const isLost = before.session !== undefined && hasStatus(input.open.answer ?? {}, 400, 404)
  return before.revision.version !== now.revision.version || (isLost && before.session !== now.session)
}

const hasNothingToSend = (input: Ready): boolean => {
  const { method, notification, needs, within } = input.open.wish
  const { id, terms } = agreedIn(input)
  return (
    method === undefined ||
    (notification === true && !allows(terms.revision, method)) ||
    (needs !== undefined && !terms.revision.features[needs]) ||
    (within !== undefined && within !== id)
  )
}

export const sendRules: ReadonlyArray<Rule<Ready, void>> = [
  {
    id: "send.over",
    given: "The client is closed, or its stream has ended and cannot be opened again",
    outcome: "Fail the call",
    spec: Spec.exit,
    when: ({ state }) => state.over !== null,
    decide: ({ turn, state, open }) =>
      fail(turn, open, open.failure ?? (state.over as Failure), state.agreed?.trace ?? [])
  },
  {
    id: "send.wait",
    given: "A negotiation is in progress",
    outcome: "Wait for it",
    spec: Spec.eras,
    when: ({ state }) => state.negotiation !== null,
    decide: hold
  },
  {
    id: "send.failed",
    given: "The call is to be sent again, and the latest negotiation failed while it was in flight",
    outcome: "End it as if it had waited for that negotiation. Only a new call starts another",
    spec: Spec.eras,
    when: ({ state, open }) => state.failed !== null && open.under !== null,
    decide: ({ turn, state, open }) => {
      const { failure, trace } = state.failed as NonNullable<State["failed"]>
      apply(negotiatedRules, { turn, open: { ...open, stage: "held" }, trace, failure, silent: false }, failure.message)
    }
  },
  {
    id: "send.negotiate",
    given: "There is no verdict, or it has been given up",
    outcome: "Negotiate, with a probe if the call has been sent before or wants the server's description",
    spec: Spec.eras,
    when: ({ state }) => !state.live,
    decide: (input) => {
      const { turn, state, open } = input
      const guesses = state.config.opening === "lazy" || state.config.mode === "pinned"
      hold(input)
      begin(turn, open, open.under !== null || (guesses && open.wish.described) ? doubted : undefined)
    }
  },
  {
    id: "send.unconfirmed",
    given: "The verdict is a guess and the call has been refused, or it lacks a description that the caller wants",
    outcome: "Give the verdict up, and probe",
    spec: Spec.eras,
    when: (input) =>
      (input.open.wary && agreedIn(input).assumed) ||
      (input.open.wish.described === true && agreedIn(input).description === null),
    decide: (input) => doubt(input.turn, agreedIn(input), doubted)
  },
  {
    id: "send.unchanged",
    given:
      "The call has provisional proof, its version is unchanged, and no session that was refused with 400 or 404 has been replaced",
    outcome: "It may have run: give it its own error",
    spec: Spec.errors,
    when: (input) => input.open.failure !== null && !hasChanged(input),
    decide: (input) => fail(input.turn, input.open, input.open.failure as Failure, agreedIn(input).trace)
  },
  {
    id: "send.orphaned",
    given: "A later round of a call, and the revision has no input rounds",
    outcome: "Fail: the call is never started again from its first round",
    spec: "2026-07-28/basic/patterns/mrtr",
    when: (input) => input.open.wish.continues === true && !agreedIn(input).terms.revision.features.inputRounds,
    decide: (input) => {
      const message = `The server became legacy while ${input.open.wish.method} was waiting for input, so the call cannot go on.`
      fail(input.turn, input.open, { _tag: "ConnectionFailed", message }, agreedIn(input).trace)
    }
  },
  {
    id: "send.nothing",
    given: "The caller wants only the verdict, or a message that this revision or session has no place for",
    outcome: "End the call with no result",
    spec: Spec.eras,
    when: hasNothingToSend,
    decide: (input) => {
      remove(input.turn, input.open)
      input.turn.commands.push({ _tag: "Deliver", call: input.open.call, agreed: agreedIn(input) })
    }
  },
  {
    id: "send.call",
    given: "There is a verdict, and a message to send under it",
    outcome: "Send it, with server/discover for a ping that the revision lacks",
    spec: Spec.sending,
    when: otherwise,
    decide: (input) => {
      const { turn, open } = input
      const { call, wish, history } = open
      const under = agreedIn(input)
      const ref = turn.state.nextRef++
      const out: Open = {
        call,
        wish,
        stage: "out",
        history,
        ref,
        under,
        answer: null,
        control: null,
        wary: false,
        failure: null
      }
      update(turn, out)
      if (isWatched(out)) turn.commands.push({ _tag: "StartTimer", timer: ref, ms: turn.state.config.probeTimeoutMs })
      const { terms, stream } = under
      turn.commands.push({ _tag: "Send", ref, method: methodOf(open, under), terms, stream, call })
    }
  }
]
