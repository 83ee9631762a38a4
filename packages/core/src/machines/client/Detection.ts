/**
 * Era detection: how a client finds the version to speak with a server that it knows nothing about.
 *
 * The client probes with `server/discover`. A discover result or a modern error means a modern server. Anything else,
 * or silence on a shared stream, means `initialize`. The rest is what real servers make of that: they start slowly,
 * exit on the probe, get rate limited, and refuse offers that they should counter.
 *
 * `step` is pure and total, and decides without acting. Feed it `Start`, carry out the commands, and feed it what
 * happens until it commands `Settle` or `Fail`. Late, repeated and stray events change nothing.
 */
import type { Decision } from "../../protocol/Decision.ts"
import { type Answer, describe } from "./Answer.ts"
import type { Config } from "./ClientConfig.ts"
import { exchangeRules } from "./detection/ExchangeRules.ts"
import { confirmRules, handshakeRules } from "./detection/HandshakeRules.ts"
import type { Answered, Command, Event, Move, Prior, Sent, State } from "./detection/Model.ts"
import { enter, onStream, patienceMs } from "./detection/Moves.ts"
import { isNews, overheardRules } from "./detection/OverheardRules.ts"
import { probeRules } from "./detection/ProbeRules.ts"
import { httpRaceRules, raceRules } from "./detection/RaceRules.ts"
import { startRules } from "./detection/StartRules.ts"
import { closeRules, garbledRules, timerRules } from "./detection/WaitRules.ts"
import { decisionOf, firstMatch, type Rule, type RuleInfo } from "../Rule.ts"

export { type Config, configure, type Settings, type Traits } from "./ClientConfig.ts"
export type { Command, Event, Phase, Prior, Sent, State, Timer, Verdict } from "./detection/Model.ts"

/** The next state, what to do, and why. There is no decision when the event changed nothing of note. */
export interface Step {
  /** Pass it with the next event. */
  readonly state: State
  /** What to do, in order. */
  readonly commands: ReadonlyArray<Command>
  /** The rule that fired. */
  readonly decision?: Decision
}

/** Every rule, in the order in which they are tried. */
export const rules: ReadonlyArray<RuleInfo> = [
  ...startRules,
  ...exchangeRules,
  ...probeRules,
  ...overheardRules,
  ...httpRaceRules,
  ...raceRules,
  ...handshakeRules,
  ...confirmRules,
  ...garbledRules,
  ...timerRules,
  ...closeRules
]

/** The state before `Start`. */
export const initial = (config: Config): State => ({
  config,
  phase: "idle",
  open: [],
  nextRef: 1,
  timer: null,
  held: null,
  grounds: "chosen",
  modern: false,
  tried: [],
  retries: 0,
  restartedAfterExit: false,
  restartedForEra: false,
  probedAgain: false,
  beforeFallback: null
})

const run = <Input>(table: ReadonlyArray<Rule<Input, Move>>, input: Input, evidence: string, to?: Sent): Step => {
  const rule = firstMatch(table, input)
  return { ...rule.decide(input), decision: decisionOf(rule, evidence, to && `${to.method} ${to.version}`) }
}

const stay = (state: State): Step => ({ state, commands: [] })

const describePrior = (config: Config, prior: Prior | undefined): string => {
  if (prior === undefined) return config.mode === "pinned" ? "a pinned version" : `mode ${config.mode}`
  if (prior._tag === "Stored") return `a stored verdict of ${prior.version}`
  if (prior._tag === "Listed") return `a refusal listing ${prior.version}`
  return prior._tag === "Refused" ? "a refusal of the lazy opening" : "a verdict to check"
}

const start = (state: State, prior: Prior | undefined): Step => {
  const { config } = state
  const version = prior !== undefined && "version" in prior ? prior.version : ""
  const step = run(startRules, { state, config, prior, version }, describePrior(config, prior))
  const before: Array<Command> = []
  if (prior !== undefined && prior._tag !== "Stored") before.push({ _tag: "Forget" })
  if (step.state.phase !== "settled") before.push({ _tag: "StartTimer", timer: "deadline", ms: config.deadlineMs })
  return { ...step, commands: [...before, ...step.commands] }
}

const answerRules: Readonly<Record<Sent["method"] | "race" | "httpRace", ReadonlyArray<Rule<Answered, Move>>>> = {
  "server/discover": [...exchangeRules, ...probeRules],
  initialize: [...exchangeRules, ...handshakeRules],
  "notifications/initialized": [...exchangeRules, ...confirmRules],
  race: [...exchangeRules, ...raceRules],
  httpRace: [...httpRaceRules, ...exchangeRules, ...raceRules]
}

const onAnswer = (state: State, { ref, answer }: Extract<Event, { _tag: "Answer" }>): Step => {
  if (ref === null && answer.unreadable !== undefined) {
    const garbled = answer.unreadable.message
    return state.garbled === undefined && onStream(state)
      ? run(garbledRules, { ...state, garbled }, garbled)
      : stay(state)
  }
  // Servers answer in order, so an answer that names no request belongs to the oldest that has had none.
  const to = state.open.find((sent) => (ref === null ? sent.ref !== state.held?.to.ref : sent.ref === ref))
  if (to === undefined || state.phase === "pausing") return stay(state)
  const { garbled: _garbled, ...ungarbled } = state
  const inRace = state.phase === "racing" || state.phase === "overtaking" || state.phase === "lingering"
  const input = {
    state: { ...(ref === null ? state : ungarbled), open: state.open.filter((sent) => sent !== to) },
    config: state.config,
    to,
    answer,
    unnamed: ref === null && onStream(state)
  }
  return run(answerRules[inRace ? (onStream(state) ? "race" : "httpRace") : to.method], input, describe(answer), to)
}

const onOverheard = (state: State, answer: Answer): Step => {
  const input = { state, config: state.config, answer }
  return isNews(input)
    ? run(overheardRules, input, `${describe(answer)}, to an earlier call`, state.open[0])
    : stay(state)
}

const onTimer = (state: State, { timer, emptyStream }: Extract<Event, { _tag: "Timer" }>): Step => {
  const [to] = state.open
  if (to === undefined || (timer !== "deadline" && timer !== state.timer)) return stay(state)
  const fired = timer === "deadline" ? state : { ...state, timer: null }
  const isEmpty = to.ref === emptyStream && to.method === "server/discover"
  const input = { state: fired, config: state.config, timer, to, isEmpty }
  if (timer === "backoff") return run(timerRules, input, "the wait is over")
  if (isEmpty) return run(timerRules, input, "an event stream that stays open and empty", to)
  const ms = timer === "deadline" ? state.config.deadlineMs : patienceMs(state, to.method)
  const measured =
    timer === "deadline" ||
    (timer === "silence" && state.beforeFallback === null && state.phase !== "racing" && !state.garbled)
  return run(timerRules, input, measured ? `no answer in ${ms / 1000} s` : "no answer", to)
}

/** Takes one event. */
export const step = (state: State, event: Event): Step => {
  if (event._tag === "Start") return state.phase === "idle" ? start(state, event.prior) : stay(state)
  if (state.phase === "idle" || state.phase === "settled" || state.phase === "failed") return stay(state)
  switch (event._tag) {
    case "Answer":
      return onAnswer(state, event)
    case "Overheard":
      return onOverheard(state, event.answer)
    case "Timer":
      return onTimer(state, event)
    case "Connected":
      // From here on HTTP+SSE is a stream like any other, and its server may take its time.
      return state.beforeFallback !== null && state.phase === "handshaking" && !state.garbled
        ? enter(state, "handshaking")
        : stay(state)
    case "Closed": {
      const input = { state, config: state.config, fault: event.fault }
      return onStream(state) ? run(closeRules, input, event.fault.message, state.open.at(-1)) : stay(state)
    }
  }
}
