/** How an agreement, a session and the client itself come to an end. */
import type { Terms } from "../../../protocol/Wording.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import * as Failure from "../Failure.ts"
import { judge } from "./AnswerRules.ts"
import type { Agreed, Event, Turn } from "./Model.ts"
import { doubt, doubted, fail, loseStream, retire } from "./Moves.ts"
import { conclude, detect } from "./Negotiation.ts"

interface Ending {
  readonly turn: Turn
  readonly event: Extract<Event, { _tag: "Closed" | "Lost" | "Close" }>
}

const close = ({ turn }: Ending): void => {
  const { state } = turn
  const trace = state.agreed?.trace ?? []
  state.over = Failure.closed
  retire(turn)
  for (const open of state.calls) if (open.stage === "checking") judge(turn, { ...open, control: { silence: true } })
  for (const open of state.calls) {
    if (open.stage === "out") fail(turn, open, Failure.cutShort(open.wish.method ?? ""), trace)
    else fail(turn, open, open.failure ?? Failure.closed, trace)
  }
  if (state.negotiation !== null) conclude(turn, Failure.closed, state.negotiation.detection.timer)
}

export const endRules: ReadonlyArray<Rule<Ending, void>> = [
  {
    id: "end.stream",
    given: "The stream in use closes",
    outcome: "A verdict is about one process: give it up, and let the next call start another",
    spec: Spec.exit,
    when: ({ event }) => event._tag === "Closed",
    decide: ({ turn, event }) => {
      const { fault } = event as Extract<Event, { _tag: "Closed" }>
      loseStream(turn, fault.message)
      retire(turn)
      detect(turn, { _tag: "Closed", fault })
    }
  },
  {
    id: "end.session",
    given: "The GET stream of the session in use is refused, after it was once open",
    outcome: "The session is lost: negotiate before the next call",
    spec: Spec.sessions,
    when: ({ event }) => event._tag === "Lost",
    decide: ({ turn }) => doubt(turn, turn.state.agreed as Agreed, doubted)
  },
  {
    id: "end.client",
    given: "The client closes",
    outcome: "Cancel the calls that are out, fail the rest, and end every session",
    spec: Spec.sessions,
    when: otherwise,
    decide: close
  }
]

interface Leaving {
  readonly turn: Turn
  readonly terms: Terms
}

const forget = ({ turn: { state }, terms }: Leaving): void => {
  state.leaving = state.leaving.filter(({ session }) => session !== terms.session)
}

/** Whether a session that was given up must be left alone for now: a new handshake might be given the same id. */
export const isInUse = ({ state }: Turn, { session }: Terms): boolean =>
  state.negotiation !== null ||
  state.calls.some(({ stage, under }) => (stage === "out" || stage === "checking") && under?.terms.session === session)

/** What becomes of a session that was given up, once no call is out in it and no negotiation is in progress. */
export const leavingRules: ReadonlyArray<Rule<Leaving, void>> = [
  {
    id: "leave.reissued",
    given: "A session was given up, and the server has given its id to the session in use",
    outcome: "Leave it open",
    spec: Spec.sessions,
    when: ({ turn: { state }, terms }) => state.live && state.agreed?.terms.session === terms.session,
    decide: forget
  },
  {
    id: "leave.delete",
    given: "A session was given up, no call is out in it, and no negotiation is in progress",
    outcome: "Send DELETE",
    spec: Spec.sessions,
    when: otherwise,
    decide: (input) => {
      forget(input)
      input.turn.commands.push({ _tag: "EndSession", terms: input.terms })
    }
  }
]
