/** Era detection inside a connection: how it is started and fed, and what its end means for the calls in flight. */
import type { Trace } from "../../../protocol/Decision.ts"
import { implementationOf, Meta, metaOf } from "../../../protocol/Envelope.ts"
import type { Revision } from "../../../protocol/Revision.ts"
import type { Terms } from "../../../protocol/Wording.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import type { Answer } from "../Answer.ts"
import { mayHaveRun } from "../call/OutcomeRules.ts"
import { controlOf } from "../call/Proof.ts"
import * as Detection from "../Detection.ts"
import { type Failure, refusedNext } from "../Failure.ts"
import type { Agreed, Negotiation, Open, State, Turn } from "./Model.ts"
import { apply, disconnect, fail, isWatched, sendControl, sentOf, underOf, update } from "./Moves.ts"

interface Ended {
  readonly turn: Turn
  readonly open: Open
  readonly trace: Trace
  readonly failure: Failure | undefined
  readonly silent: boolean
}

/** Fails a call as one that may have run, with all that has since been learnt of the server. */
const giveUp = ({ turn, open, trace, failure }: Ended, why = "it went unanswered"): void => {
  const { config } = turn.state
  const answer: Answer = open.answer ?? { fault: { kind: "network", message: why } }
  const own = open.failure ?? mayHaveRun({ config, state: open.history, call: sentOf(open, answer), answer })
  const reason = failure === undefined ? "" : ` A negotiation then failed. ${failure.message}`
  const refusal = open.failure === null ? refusedNext(config, open.control ?? {}) : ""
  fail(turn, open, { ...own, message: own.message + refusal + reason }, trace)
}

const isAffected = ({ open, failure }: Ended): boolean =>
  open.stage === "held" ||
  open.stage === "failing" ||
  (isWatched(open) && (open.stage === "out" || (open.stage === "checking" && failure !== undefined)))

/** What the end of a negotiation means for each call that was waiting for it, or was out under a guess. */
export const negotiatedRules: ReadonlyArray<Rule<Ended, void>> = [
  {
    id: "negotiated.agreed",
    given: "A call was waiting, and there is a verdict",
    outcome: "Go on with the call",
    spec: Spec.eras,
    when: ({ open, failure }) => open.stage === "held" && failure === undefined,
    decide: ({ turn, open }) => update(turn, { ...open, stage: "ready" })
  },
  {
    id: "negotiated.unproven",
    given: "A call with provisional proof was waiting, and the negotiation failed for any reason but the versions",
    outcome: "It may have run: give it its own error, and add the negotiation's reason",
    spec: Spec.errors,
    when: ({ open, failure }) => open.stage === "held" && open.failure !== null && failure?._tag !== "VersionMismatch",
    decide: giveUp
  },
  {
    id: "negotiated.failed",
    given: "A call was waiting, and the negotiation failed",
    outcome: "Fail it with the negotiation's error",
    spec: Spec.eras,
    when: ({ open }) => open.stage === "held",
    decide: ({ turn, open, failure, trace }) => fail(turn, open, failure as Failure, trace)
  },
  {
    id: "negotiated.cut-off",
    given: "A call on a stream under a guess has failed, or the negotiation has, which closes the stream",
    outcome: "Fail the call as one that may have run, and add the negotiation's reason",
    spec: Spec.stdio,
    when: ({ open, failure }) => open.stage === "failing" || failure !== undefined,
    decide: giveUp
  },
  {
    id: "negotiated.ignored",
    given: "A call is out on a stream under a guess, and both its control and the probe went unanswered",
    outcome: "No answer will come: fail it, as its outcome is unknown",
    spec: Spec.stdio,
    when: ({ open, silent }) => silent && open.control === null,
    decide: (input) => giveUp(input, "the server is legacy and ignores modern requests")
  },
  {
    id: "negotiated.running",
    given: "A call is out on a stream under a guess, and the server has answered the probe or the control",
    outcome: "It may be running: keep waiting",
    spec: Spec.stdio,
    when: otherwise,
    decide: () => {}
  }
]

const revisionOf = ({ revisions }: State, version: unknown): Revision | undefined =>
  revisions.find((row) => row.version === version)

const termsOf = (state: State, sent: Pick<Detection.Sent, "version" | "headerless">, inSession: boolean): Terms => ({
  revision: revisionOf(state, sent.version) as Revision,
  session: inSession ? state.negotiation?.offer?.session : undefined,
  headerless: sent.headerless
})

const agreedOf = ({ state }: Turn, verdict: Detection.Verdict, trace: Trace): Agreed => {
  const { description, assumed } = verdict
  return {
    id: state.nextRef++,
    terms: termsOf(state, verdict, verdict.era === "legacy"),
    stream: state.stream,
    assumed,
    heard: false,
    description,
    serverInfo: description && implementationOf(metaOf(description)[Meta.serverInfo] ?? description.serverInfo),
    trace
  }
}

/** Ends the negotiation, with a verdict or a failure. `timer` is the one that ran beside the deadline. */
export const conclude = (turn: Turn, outcome: Detection.Verdict | Failure, timer: Detection.Timer | null): void => {
  const { state, commands } = turn
  const { trace, offer, sent } = state.negotiation as Negotiation
  const [verdict, failure] = "_tag" in outcome ? [undefined, outcome] : [outcome, undefined]
  const agreed = verdict && agreedOf(turn, verdict, trace)
  if (offer !== null && agreed?.terms.session === undefined) state.leaving = [...state.leaving, offer]
  state.negotiation = null
  state.failed = failure === undefined ? null : { failure, trace }
  state.agreed = agreed ?? null
  state.live = agreed !== undefined
  for (const ref of sent) commands.push({ _tag: "Abandon", ref })
  if (timer !== null) commands.push({ _tag: "StopTimer", timer })
  commands.push({ _tag: "StopTimer", timer: "deadline" }, { _tag: "Negotiated", trace, agreed, failure })
  if (failure !== undefined) disconnect(turn)
  for (const open of state.calls) {
    const input = { turn, open, trace, failure, silent: verdict?.silent === true }
    if (isAffected(input)) apply(negotiatedRules, input, failure?.message ?? "a verdict")
  }
}

const connect = ({ state, commands }: Turn, via: "primary" | "fallback"): void => {
  state.stream = state.nextRef++
  commands.push({ _tag: "Connect", stream: state.stream, via })
}

/** Gives era detection an event, if it is running, and turns its commands into the connection's. */
export const detect = (turn: Turn, event: Detection.Event): void => {
  const { state, commands } = turn
  const { negotiation } = state
  if (negotiation === null) return
  const step = Detection.step({ ...negotiation.detection, nextRef: state.nextRef }, event)
  const { decision } = step
  if (decision !== undefined) turn.decisions.push(decision)
  const trace = decision === undefined ? negotiation.trace : [...negotiation.trace, decision]
  const sent = [...new Set([...negotiation.sent, ...step.state.open.map(({ ref }) => ref)])]
  state.negotiation = { ...negotiation, detection: step.state, sent, trace }
  // On a stream, notifications/initialized takes a ref that detection does not count.
  state.nextRef = step.state.nextRef + 1
  for (const command of step.commands) {
    if (command._tag === "Send") {
      const { ref, method } = command
      const terms = termsOf(state, command, method === "notifications/initialized")
      commands.push({ _tag: "Send", ref, method, terms, stream: state.stream })
    } else if (command._tag === "Connect") connect(turn, command.via)
    else if (command._tag === "Settle") conclude(turn, command.verdict, negotiation.detection.timer)
    else if (command._tag === "Fail") conclude(turn, command.failure, negotiation.detection.timer)
    else commands.push(command)
  }
}

/** Starts era detection on the primary transport. */
export const start = (turn: Turn, prior: Detection.Prior | undefined): void => {
  const { state } = turn
  if (state.config.traits.kind === "exchange") disconnect(turn)
  else if (state.stream === null) connect(turn, "primary")
  detect(turn, { _tag: "Start", prior })
}

/** Begins the negotiation that a call needs. `unlessDoubted` is its prior if nothing has been doubted. */
export const begin = (turn: Turn, { call }: Open, unlessDoubted?: Detection.Prior): void => {
  const { state, commands } = turn
  const { prior = unlessDoubted, trace = [] } = state.doubt ?? {}
  // Once a process has had initialize it may serve what it refused before, so a control is of use only before that.
  for (const open of prior?._tag === "Doubted" ? state.calls : []) {
    if (open.stage !== "out" || !isWatched(open) || open.control !== null) continue
    if (open.under?.stream === state.stream) sendControl(turn, underOf(open), controlOf(sentOf(open, {})))
  }
  state.agreed = state.doubt = state.failed = null
  state.negotiation = { detection: Detection.initial(state.config), sent: [], offer: null, trace }
  commands.push({ _tag: "Negotiating", call })
  // A client with no modern version opens in one way, whatever is stored.
  if (prior === undefined && state.store && state.config.modern.length > 0) commands.push({ _tag: "Recall" })
  else start(turn, prior)
}

/** Takes the answer to one of a negotiation's messages, however late. */
export const answered = (turn: Turn, ref: number, answer: Answer, session: string | undefined): void => {
  const { state } = turn
  const { negotiation } = state
  const sent = negotiation?.detection.open.find((open) => open.ref === ref)
  const revision = revisionOf(state, answer.result?.protocolVersion) ?? revisionOf(state, sent?.version)
  const offer = session === undefined || revision === undefined ? null : { revision, session }
  if (negotiation !== null && sent?.method === "initialize") {
    if (negotiation.offer !== null) state.leaving = [...state.leaving, negotiation.offer]
    state.negotiation = { ...negotiation, offer }
  } else if (sent === undefined && offer !== null) state.leaving = [...state.leaving, offer]
  // On HTTP a probe may have a copy out, whose answer would now count for nothing.
  if (sent?.method === "server/discover" && state.stream === null) turn.commands.push({ _tag: "Abandon", ref })
  // A stream's end is one event, however many requests it leaves unanswered.
  if (sent !== undefined && (state.stream === null || answer.fault === undefined))
    detect(turn, { _tag: "Answer", ref, answer })
}
