/**
 * A client's whole connection to one server: its verdict, its session, and the fate of every call in flight.
 *
 * `Detection` finds a version and `Call` judges one answer. This machine decides when each is asked, and what their
 * findings mean for the other calls: all share one negotiation, one control settles every call that was refused on the
 * same terms, and a session that is given up is ended once its calls are.
 *
 * `step` is pure and total, and decides without acting. Feed it a `Request` for each call, carry out the commands, and
 * feed it what happens. Each call ends with one `Deliver` or `Fail`. Late, repeated and stray events change nothing.
 */
import type { RuleInfo } from "../Rule.ts"
import { answerRules, judge } from "./agreement/AnswerRules.ts"
import { controlRules, dropControl, isSpare, settle } from "./agreement/ControlRules.ts"
import { endRules, isInUse, leavingRules } from "./agreement/EndRules.ts"
import type { Agreed, Event, Open, Settings, State, Step, Turn, Wish } from "./agreement/Model.ts"
import {
  apply,
  awaitsStray,
  doubt,
  doubted,
  isCurrent,
  isWatched,
  remove,
  sentOf,
  underOf,
  update
} from "./agreement/Moves.ts"
import { answered, begin, detect, negotiatedRules, start } from "./agreement/Negotiation.ts"
import { sendRules } from "./agreement/SendRules.ts"
import type { Answer } from "./Answer.ts"
import * as Call from "./Call.ts"
import { configure, revisionsFor } from "./ClientConfig.ts"

export type { Agreed, Command, Event, Settings, State, Step, Timer, Wish } from "./agreement/Model.ts"

/** Every rule of its own, table by table. */
export const rules: ReadonlyArray<RuleInfo> = [
  ...sendRules,
  ...answerRules,
  ...controlRules,
  ...negotiatedRules,
  ...endRules,
  ...leavingRules
]

/** A connection that has not been used. Throws a `RangeError` on a mode that is neither a name nor a revision. */
export const initial = (settings: Settings = {}): State => ({
  config: configure(settings),
  revisions: revisionsFor(settings),
  store: settings.store === true,
  nextRef: 1,
  stream: null,
  agreed: null,
  live: false,
  doubt: null,
  negotiation: null,
  failed: null,
  calls: [],
  controls: [],
  leaving: [],
  over: null
})

const opened = (call: number, wish: Wish): Open => ({
  call,
  wish,
  stage: "ready",
  history: Call.initial,
  ref: 0,
  under: null,
  answer: null,
  control: null,
  wary: false,
  failure: null
})

/** Any answer under an agreement shows that the server is there, and a modern error shows a negotiation its era. */
const hear = (turn: Turn, under: Agreed, answer: Answer): void => {
  const { state } = turn
  if (answer.fault !== undefined) return
  if (state.agreed?.id === under.id && !state.agreed.heard) state.agreed = { ...state.agreed, heard: true }
  if (state.negotiation !== null && under.stream === state.stream && under.terms.revision.era === "modern")
    detect(turn, { _tag: "Overheard", answer })
}

const onAnswer = (turn: Turn, { ref, answer, session }: Extract<Event, { _tag: "Answer" }>): void => {
  const { state } = turn
  const out = state.calls.find((open) => open.ref === ref && open.stage === "out")
  const control = out === undefined ? state.controls.find((sent) => sent.ref === ref) : undefined
  if (out !== undefined) {
    const open: Open = { ...out, stage: "checking", answer }
    if (isWatched(out)) turn.commands.push({ _tag: "StopTimer", timer: ref })
    if (state.negotiation !== null) update(turn, open)
    if (!out.wish.notification) hear(turn, underOf(out), answer)
    judge(turn, open)
  } else if (control !== undefined) {
    settle(turn, control, answer)
    hear(turn, control.under, answer)
  } else answered(turn, ref, answer, session)
}

const onSilence = (turn: Turn, open: Open, garbled?: Answer): void => {
  const { state } = turn
  if (!isCurrent(state, open.under) || state.agreed?.heard === true) return
  const { command, decision } = Call.step(state.config, open.history, sentOf(open, { ...garbled, silence: true }))
  turn.decisions.push(decision)
  if (command._tag === "Wait" && command.doubt && doubt(turn, underOf(open), doubted, decision)) begin(turn, open)
}

/** A garbled reply is no request's answer, so a call that is out under a guess has still met with silence. */
const onStray = (turn: Turn, answer: Answer): void => {
  const isGarbled = answer.unreadable !== undefined
  const open = turn.state.calls.find((call) => call.stage === "out" && isWatched(call))
  if (isGarbled && open !== undefined) onSilence(turn, open, answer)
  if (isGarbled || awaitsStray(turn.state)) detect(turn, { _tag: "Answer", ref: null, answer })
}

const onTimer = (turn: Turn, { timer, emptyStream }: Extract<Event, { _tag: "Timer" }>): void => {
  if (typeof timer === "string") return detect(turn, { _tag: "Timer", timer, emptyStream })
  const control = turn.state.controls.find(({ ref }) => ref === timer)
  const open = turn.state.calls.find(({ ref }) => ref === timer)
  if (control !== undefined) apply(controlRules, { turn, control }, "no answer")
  else if (open?.stage === "pausing") update(turn, { ...open, stage: "ready" })
  else if (open?.stage === "out" && isWatched(open)) onSilence(turn, open)
}

/** Routes an event to what it is about, if that is still there. */
const take = (turn: Turn, event: Event): void => {
  const { state } = turn
  if ("stream" in event && event.stream !== state.stream) return
  switch (event._tag) {
    case "Request":
      state.calls = [...state.calls, opened(event.call, event.wish)]
      return
    case "Answer":
      return onAnswer(turn, event)
    case "Timer":
      return onTimer(turn, event)
    case "Cancel":
    case "Relisted": {
      const open = state.calls.find(({ call }) => call === event.call)
      if (event._tag === "Cancel") return open && remove(turn, open)
      return open?.stage === "relisting" ? update(turn, { ...open, stage: "ready" }) : undefined
    }
    case "Recalled": {
      const { version } = event
      if (state.negotiation?.detection.phase !== "idle") return
      return start(turn, version === undefined ? undefined : { _tag: "Stored", version })
    }
    case "Connected":
      return detect(turn, { _tag: "Connected" })
    case "Stray":
      return onStray(turn, event.answer)
    case "Closed":
      return apply(endRules, { turn, event }, event.fault.message)
    case "Lost":
      return state.live && state.agreed?.id === event.agreed ? apply(endRules, { turn, event }, "a refusal") : undefined
    case "Close":
      return apply(endRules, { turn, event }, "closing")
  }
}

const isReady = ({ stage }: Open): boolean => stage === "ready"

/** Takes one event, then moves on every call that it has made ready, and lets go of what nothing needs any longer. */
export const step = (before: State, event: Event): Step => {
  const turn: Turn = { state: { ...before }, commands: [], decisions: [] }
  const { state } = turn
  take(turn, event)
  for (let open = state.calls.find(isReady); open !== undefined; open = state.calls.find(isReady)) {
    apply(sendRules, { turn, state, open }, open.wish.method ?? "a wish for the verdict")
  }
  for (const control of state.controls) if (isSpare(turn, control)) dropControl(turn, control)
  for (const terms of state.leaving) {
    if (state.leaving.includes(terms) && !isInUse(turn, terms)) apply(leavingRules, { turn, terms }, "its last call")
  }
  return turn
}
