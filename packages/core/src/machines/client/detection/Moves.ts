/** The few things that era detection can do next. Rules choose among them. */
import { type Answer, mutual } from "../Answer.ts"
import { backoffMs } from "../ClientConfig.ts"
import type { Failure } from "../Failure.ts"
import type { Answered, Command, Method, Move, Phase, Sent, State, Timer, Verdict } from "./Model.ts"

export const onStream = (state: State): boolean =>
  state.config.traits.kind === "stream" || state.beforeFallback !== null

export const mayFallBack = (state: State): boolean => state.config.legacy.length > 0 && !state.modern

/** The first of a list that a rule's `when` has found not to be empty. */
export const best = (versions: ReadonlyArray<string>): string => versions[0] as string

export const untried = (state: State, versions: ReadonlyArray<string>): ReadonlyArray<string> =>
  versions.filter((version) => !state.tried.includes(version))

export const first = (command: Command, { state, commands }: Move): Move => ({
  state,
  commands: [command, ...commands]
})

/** How long an answer may still take once there is a likely reason why it will never come. */
const lastWaitMs = ({ config }: State): number => 5 * config.probeTimeoutMs

/** Enters a phase with a new timer, or with none. After a garbled reply, no wait goes without one. */
export const enter = (
  state: State,
  phase: Phase,
  timer: Timer | undefined = state.garbled === undefined ? undefined : "silence",
  ms = lastWaitMs(state)
): Move => ({
  state: { ...state, phase, timer: timer ?? null },
  commands: [
    ...(state.timer === null ? [] : [{ _tag: "StopTimer", timer: state.timer } as const]),
    ...(timer === undefined ? [] : [{ _tag: "StartTimer", timer, ms } as const])
  ]
})

const headerOf = ({ headerless }: State): Pick<State, "headerless"> => (headerless ? { headerless } : {})

const send = ({ state, commands }: Move, method: Method, version: string): Move => {
  const sent: Sent = { ref: state.nextRef, method, version, ...headerOf(state) }
  return {
    state: { ...state, open: [...state.open, sent], nextRef: sent.ref + 1 },
    commands: [...commands, { _tag: "Send", ...sent }]
  }
}

/** A handshake does real work and cannot safely overlap with a copy of itself, so it gets longer than a probe. */
export const patienceMs = (state: State, method: Method): number =>
  state.config.probeTimeoutMs * (method === "initialize" ? 10 : 2 ** state.retries)

/** Sends one message and waits for it alone. On a stream, silence matters only when there is an era to fall back to. */
export const ask = (state: State, method: Method, version: string): Move => {
  const phase = method === "server/discover" ? "probing" : method === "initialize" ? "handshaking" : "confirming"
  const alone = { ...state, open: [] }
  const timed = !onStream(state) || (phase === "probing" && mayFallBack(state))
  return send(timed ? enter(alone, phase, "silence", patienceMs(state, method)) : enter(alone, phase), method, version)
}

export const probe = (state: State, version: string = best(state.config.modern)): Move =>
  ask({ ...state, held: null }, "server/discover", version)

const offering = (state: State, version: string): State => ({
  ...state,
  held: null,
  tried: state.tried.includes(version) ? state.tried : [...state.tried, version]
})

export const initialize = (state: State, version: string = best(state.config.legacy)): Move =>
  ask(offering(state, version), "initialize", version)

/** Sends `initialize` beside the unanswered probe. */
export const race = (state: State): Move => {
  const version = best(state.config.legacy)
  const racing: State = { ...offering(state, version), grounds: "silent" }
  return send(enter(racing, "racing", onStream(state) ? undefined : "silence"), "initialize", version)
}

/**
 * Goes on with `initialize` after a refusal of the probe. One that names no request may be an earlier message's, so the
 * probe then stays in the race, and an answer that does name it still counts.
 */
export const afterRefusal = ({ to, answer, unnamed }: Answered, { state, commands }: Move): Move => ({
  state: {
    ...state,
    grounds: "refused",
    held: null,
    ...(unnamed && { phase: "racing", open: [to, ...state.open], held: { to, answer } })
  },
  commands
})

export const restart = (move: Move): Move =>
  first({ _tag: "Connect", via: move.state.beforeFallback === null ? "primary" : "fallback" }, move)

export const pause = ({ state, to, answer }: Answered): Move =>
  enter(
    { ...state, open: [to], retries: state.retries + 1 },
    "pausing",
    "backoff",
    backoffMs(state.retries, answer.http?.retryAfterMs)
  )

const finish = (state: State, phase: Phase, commands: ReadonlyArray<Command>): Move => ({
  state: { ...state, phase, open: [], timer: null, held: null },
  commands
})

/** A stored verdict that has led nowhere would do so again, until it expired. */
export const forgetting = ({ grounds }: State, move: Move): Move =>
  grounds === "stored" ? first({ _tag: "Forget" }, move) : move

export const fail = (state: State, failure: Failure): Move =>
  forgetting(state, finish(state, "failed", [{ _tag: "Fail", failure }]))

const settle = (state: State, verdict: Verdict, lasting: boolean): Move =>
  finish(state, "settled", [
    ...(lasting ? [{ _tag: "Remember", version: verdict.version } as const] : []),
    { _tag: "Settle", verdict }
  ])

/** Settles on a modern version without a probe. */
export const skipProbe = (state: State, version: string, assumed: boolean): Move =>
  settle(state, { era: "modern", version, description: null, silent: false, assumed }, false)

export const settleModern = (state: State, discovery: Answer): Move => {
  const version = best(mutual(state.config.modern, discovery))
  const verdict: Verdict = {
    era: "modern",
    version,
    description: discovery.result ?? {},
    silent: false,
    assumed: false
  }
  return settle(state, verdict, state.config.mode !== "pinned")
}

/** The version that an initialize result names, if we speak it. */
export const acceptedIn = (state: State, { result }: Answer): string | undefined =>
  state.config.legacy.find((version) => version === result?.protocolVersion)

export const settleLegacy = (state: State, accepted: Answer): Move => {
  const version = acceptedIn(state, accepted) as string
  const verdict: Verdict = {
    era: "legacy",
    version,
    description: accepted.result ?? {},
    silent: state.grounds === "silent",
    assumed: false,
    ...headerOf(state)
  }
  return settle(state, verdict, state.grounds === "refused")
}

/** Ends the handshake. A stream keeps the notification ahead of the first call; on HTTP we must wait for it to land. */
export const confirm = (state: State, to: Sent, accepted: Answer): Move => {
  const version = acceptedIn(state, accepted) as string
  const method = "notifications/initialized"
  return onStream(state)
    ? first({ _tag: "Send", ref: state.nextRef, method, version }, settleLegacy(state, accepted))
    : ask({ ...state, held: { to, answer: accepted } }, method, version)
}
