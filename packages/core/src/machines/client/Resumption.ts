/**
 * When a legacy client opens an event stream again with GET: the reply to a call that broke off before its response,
 * or the standing stream on which a session hears from its server. A GET runs nothing, so it is safe to repeat, but
 * its refusal says nothing of whether the call ran.
 */
import type { Decision } from "../../protocol/Decision.ts"
import { decisionOf, firstMatch, otherwise, type Rule, type RuleInfo } from "../Rule.ts"
import { type Answer, describe, hasStatus, hasStatusClass, statusOf } from "./Answer.ts"
import { backoffMs, longestBackoff } from "./ClientConfig.ts"

/** One stream, across its connections. */
export interface State {
  /** Whether it carries the reply to one call, or stands for a whole session. */
  readonly kind: "reply" | "standing"
  /** Whether a connection has ever been an event stream. */
  readonly opened: boolean
  /** Connections in a row that brought no event. */
  readonly failures: number
  /** The `Last-Event-ID` to send. */
  readonly lastEventId?: string | undefined
  /** The wait that the server last asked for in a `retry` field. */
  readonly retryMs?: number | undefined
}

/** The state before a stream's first connection, which for a reply is the call's POST. */
export const initial = (kind: State["kind"]): State => ({ kind, opened: false, failures: 0 })

/** How one connection ended. */
export interface Event {
  /** What it brought. */
  readonly answer: Answer
  /** Whether it was a GET, and its head was that of an event stream. */
  readonly streamed: boolean
  /** Where its events had got to, if it had any. */
  readonly events?: Pick<State, "lastEventId" | "retryMs"> | undefined
}

/** What to do next. */
export type Command =
  /** Wait, and send GET with the state's `lastEventId`. */
  | { readonly _tag: "Reopen"; readonly ms: number }
  /** Stop. For a reply, this is the call's answer. With `lost`, the session is gone. */
  | { readonly _tag: "Stop"; readonly answer: Answer; readonly lost: boolean }

/** The next state, what to do, and why. */
export interface Step {
  /** Pass it when the next connection ends. */
  readonly state: State
  /** What to do. */
  readonly command: Command
  /** The rule that fired. */
  readonly decision: Decision
}

/** `state` has taken in the connection's end, and `resumed` is false for a call's POST. */
type Input = Event & { readonly state: State; readonly resumed: boolean }

/** Connections in a row that may bring nothing before a reply is given up. */
const tries = 3

const spec = "2025-11-25/basic/transports#resumability-and-redelivery"
const listening = "2025-11-25/basic/transports#listening-for-messages-from-the-server"

const stop = (answer: Answer, lost = false): Command => ({ _tag: "Stop", answer, lost })

/** A `retry` below the shortest backoff counts as none, or `retry: 0` would bring a storm of connections. */
const reopen = ({ state: { failures, retryMs = 0 } }: Input): Command => ({
  _tag: "Reopen",
  ms: retryMs < backoffMs(0, undefined) ? backoffMs(failures, undefined) : retryMs
})

const isAnswered = ({ result, error, unreadable }: Answer): boolean => (result ?? error ?? unreadable) !== undefined

const isPassing = (answer: Answer): boolean =>
  answer.http === undefined || hasStatusClass(answer, 5) || hasStatus(answer, 408, 409, 429)

const replyRules: ReadonlyArray<Rule<Input, Command>> = [
  {
    id: "resume.answered",
    given: "A call's POST ends with a response or with no event id, or a GET brings the response under 200",
    outcome: "That is the call's answer",
    spec,
    when: ({ state, answer, resumed }) =>
      resumed ? hasStatus(answer, 200) && isAnswered(answer) : isAnswered(answer) || state.lastEventId === undefined,
    decide: ({ answer }) => stop(answer)
  },
  {
    id: "resume.broken",
    given: "A GET that resumes a reply gets a 4xx, or three in a row bring no event",
    outcome: "The reply is lost. The refusal is of the GET, so it is no proof about the call",
    spec,
    when: ({ state, answer, resumed }) => resumed && (hasStatusClass(answer, 4) || state.failures >= tries),
    decide: ({ answer: { http } }) => {
      const message = `the reply's stream broke and could not be resumed${http?.location ? ` (${statusOf(http)})` : ""}`
      return stop({ fault: { kind: "network", message } })
    }
  },
  {
    id: "resume.again",
    given: "A reply's stream ends before its response, and has had an event id",
    outcome: "Wait, and resume it. The call's timeout bounds a server that polls",
    spec,
    when: otherwise,
    decide: reopen
  }
]

const standingRules: ReadonlyArray<Rule<Input, Command>> = [
  {
    id: "standing.ended",
    given: "A session's GET stream was open, and ends",
    outcome: "Wait, and open it again",
    spec: listening,
    when: ({ streamed }) => streamed,
    decide: reopen
  },
  {
    id: "standing.busy",
    given: "A session's GET meets a network error, 408, 409, 429 or a 5xx",
    outcome: "Back off, and try again",
    spec: listening,
    when: ({ answer }) => isPassing(answer),
    decide: ({ state, answer }) => ({
      _tag: "Reopen",
      ms: Math.max(backoffMs(state.failures, undefined), answer.http?.retryAfterMs ?? 0)
    })
  },
  {
    id: "standing.refused",
    given: "A session's GET gets any other answer that is no event stream",
    outcome: "The session is lost if the stream was once open. If not, the server offers none",
    spec: listening,
    when: otherwise,
    decide: ({ state, answer }) => stop(answer, state.opened)
  }
]

/** Every rule: those for a reply, then those for a standing stream. */
export const rules: ReadonlyArray<RuleInfo> = [...replyRules, ...standingRules]

/** Takes the end of one connection. */
export const step = (before: State, event: Event): Step => {
  const { answer, streamed, events } = event
  const state: State = {
    kind: before.kind,
    opened: before.opened || streamed,
    failures:
      events === undefined || !(streamed || hasStatus(answer, 200)) ? Math.min(before.failures + 1, longestBackoff) : 0,
    lastEventId: events?.lastEventId ?? before.lastEventId,
    retryMs: events?.retryMs ?? before.retryMs
  }
  const input = { answer, streamed, state, resumed: before.lastEventId !== undefined }
  const rule = firstMatch(state.kind === "reply" ? replyRules : standingRules, input)
  return { state, command: rule.decide(input), decision: decisionOf(rule, describe(answer)) }
}
