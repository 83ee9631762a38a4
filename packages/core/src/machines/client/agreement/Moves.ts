/** The few things that a connection can do with its calls and its agreement. Rules choose among them. */
import type { Decision, Trace } from "../../../protocol/Decision.ts"
import type { Terms } from "../../../protocol/Wording.ts"
import { decisionOf, firstMatch, type Rule } from "../../Rule.ts"
import type * as Call from "../Call.ts"
import type * as Detection from "../Detection.ts"
import { type Failure, midway } from "../Failure.ts"
import type { Agreed, Open, State, Turn } from "./Model.ts"

/** How many decisions a renegotiation's trace takes over from before it. */
const carriedDecisions = 16

export const doubted: Detection.Prior = { _tag: "Doubted" }

/** Lets the first rule that applies make its move. */
export const apply = <Input extends { readonly turn: Turn }>(
  table: ReadonlyArray<Rule<Input, void>>,
  input: Input,
  evidence: string
): void => {
  const rule = firstMatch(table, input)
  input.turn.decisions.push(decisionOf(rule, evidence))
  rule.decide(input)
}

export const isCurrent = (state: State, agreed: Agreed | null): boolean => state.live && state.agreed?.id === agreed?.id

/** The terms on which to answer a server's request on a stream. Until an era is known it may be a legacy one. */
export const answering = ({ live, agreed, revisions }: State): Terms | undefined => {
  if (live && agreed?.assumed === false) return agreed.terms.revision.features.serverRequests && agreed.terms
  const revision = revisions.find(({ features }) => features.serverRequests)
  return revision && { revision }
}

/** Whether an error that names no request is the negotiation's. A control went out ahead of the probe, so it may not be. */
export const awaitsStray = ({ negotiation, controls, stream }: State): boolean =>
  negotiation !== null && !controls.some(({ under }) => under.stream === stream)

/** The agreement that a wish for the server's description would be given at once, with no other effect. */
export const standing = ({ over, negotiation, live, agreed }: State): Agreed | undefined =>
  over === null && negotiation === null && live && agreed?.description ? agreed : undefined

/** The agreement that a call was sent under. */
export const underOf = ({ under }: Open): Agreed => under as Agreed

/** The method that goes out for a call. With no ping, the probe shows that the server is there. */
export const methodOf = ({ wish: { method = "" } }: Open, { terms }: Agreed): string =>
  method === "ping" && !terms.revision.features.ping ? "server/discover" : method

/** A call's latest message, as `Call` knows it. */
export const sentOf = (open: Open, answer: Call.Event["answer"]): Call.Event => {
  const under = underOf(open)
  const { revision, session } = under.terms
  return {
    method: methodOf(open, under),
    era: revision.era,
    version: revision.version,
    assumed: under.assumed,
    inSession: session !== undefined,
    notification: open.wish.notification,
    control: open.control ?? undefined,
    answer
  }
}

/** Whether silence may mean that the server ignores the call's era. */
export const isWatched = ({ wish, under }: Open): boolean =>
  under !== null && under.assumed && under.stream !== null && !wish.notification

const indexOf = ({ calls }: State, { call }: Open): number => calls.findIndex((other) => other.call === call)

export const update = ({ state }: Turn, open: Open): void => {
  state.calls = state.calls.with(indexOf(state, open), open)
}

/** Takes a call out of flight, with whatever it was waiting for. */
export const remove = ({ state, commands }: Turn, open: Open): void => {
  const { stage, ref } = open
  state.calls = state.calls.toSpliced(indexOf(state, open), 1)
  if (stage === "pausing" || (stage === "out" && isWatched(open))) commands.push({ _tag: "StopTimer", timer: ref })
  if (stage === "out") commands.push({ _tag: "Abandon", ref })
}

export const fail = (turn: Turn, open: Open, failure: Failure, trace: Trace): void => {
  remove(turn, open)
  turn.commands.push({ _tag: "Fail", call: open.call, failure: open.wish.continues ? midway(failure) : failure, trace })
}

/** Stops sending new calls under the latest agreement. Its session ends when its calls have. */
export const retire = ({ state, commands }: Turn): void => {
  const { live, agreed } = state
  if (!live || agreed === null) return
  state.live = false
  if (agreed.terms.session !== undefined) state.leaving = [...state.leaving, agreed.terms]
  commands.push({ _tag: "Retired", agreed: agreed.id })
}

/**
 * Gives up an agreement, and says what the next negotiation starts from. The first doubt stands, but for the first that
 * names a version. One about an agreement that has been replaced comes too late. Returns whether this one counted.
 */
export const doubt = (turn: Turn, agreed: Agreed, prior: Detection.Prior, decision?: Decision): boolean => {
  const { state } = turn
  const isNews = state.doubt === null || (prior._tag === "Listed" && state.doubt.prior._tag !== "Listed")
  if (state.agreed?.id !== agreed.id || !isNews) return false
  retire(turn)
  state.doubt = {
    prior,
    trace: decision === undefined ? [] : [...state.agreed.trace, decision].slice(-carriedDecisions)
  }
  return true
}

export const hasControl = ({ controls }: State, under: Agreed, method: string | undefined): boolean =>
  controls.some((control) => control.under.id === under.id && control.method === method)

/** Sends a control for a call, unless one that will serve is out already. */
export const sendControl = ({ state, commands }: Turn, under: Agreed, method: string): void => {
  if (hasControl(state, under, method)) return
  const ref = state.nextRef++
  state.controls = [...state.controls, { ref, method, under }]
  commands.push(
    { _tag: "StartTimer", timer: ref, ms: state.config.probeTimeoutMs },
    { _tag: "Send", ref, method, terms: under.terms, stream: under.stream }
  )
}

/** Notes that the stream is gone, and with it every hope if it cannot be opened again. */
export const loseStream = ({ state }: Turn, why: string): void => {
  const { kind, restartable } = state.config.traits
  state.stream = null
  if (kind === "exchange" || restartable) return
  state.over ??= { _tag: "ConnectionFailed", message: `The connection is closed and cannot be opened again: ${why}.` }
}

export const disconnect = (turn: Turn): void => {
  if (turn.state.stream === null) return
  loseStream(turn, "the client closed the connection")
  turn.commands.push({ _tag: "Disconnect" })
}
