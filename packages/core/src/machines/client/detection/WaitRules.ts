/** What happens when no answer comes: a timer fires, or the stream closes. */
import type { Fault } from "../../../protocol/Fault.ts"
import type { Config } from "../ClientConfig.ts"
import * as Failure from "../Failure.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import { settleHeld } from "./HandshakeRules.ts"
import type { Move, Sent, State, Timer } from "./Model.ts"
import {
  ask,
  enter,
  fail,
  forgetting,
  initialize,
  mayFallBack,
  onStream,
  patienceMs,
  probe,
  race,
  restart
} from "./Moves.ts"
import { alone, released } from "./RaceRules.ts"

interface Waited {
  readonly state: State
  readonly config: Config
  readonly timer: Timer
  /** The oldest unanswered message. */
  readonly to: Sent
  /** Whether that is a probe whose reply is an open event stream with no message in it. */
  readonly isEmpty: boolean
}

/** Whether only the client's mode keeps it from trying `initialize`. */
const mayBeLegacy = ({ config, modern }: State): boolean => config.legacy.length === 0 && !modern

const hints = (state: State, isEmpty: boolean): string =>
  (mayBeLegacy(state) && (isEmpty || onStream(state))
    ? "Some legacy servers ignore the probe; use mode auto to fall back to initialize."
    : "Check that it is an MCP server and is not waiting for something, or allow more time.") +
  (state.config.traits.kind === "stream" ? " On stdio it must use newline framing, not Content-Length headers." : "")

const timedOut = ({ state, isEmpty }: Waited, wait: string): Move =>
  fail(state, {
    _tag: "TimedOut",
    message:
      `No version was agreed ${wait}: the server did not answer ${state.open.map(({ method }) => method).join(" or ")}. ` +
      (isEmpty ? "Its reply to the probe is an event stream that stays open and empty. " : "") +
      (state.garbled ?? hints(state, isEmpty))
  })

export const garbledRules: ReadonlyArray<Rule<State, Move>> = [
  {
    id: "stream.garbled",
    given: "A stream brings a result with an id that no request had, or a Content-Length header",
    outcome: "It answers no request: wait for one that does, but not until the deadline",
    spec: Spec.stdio,
    field: "Some servers give every response id 0, or use the framing of language servers.",
    when: otherwise,
    decide: (state) => (state.timer === null ? enter(state, state.phase) : { state, commands: [] })
  }
]

export const timerRules: ReadonlyArray<Rule<Waited, Move>> = [
  {
    id: "timer.garbled",
    given: "Silence after a garbled reply, with no era left to fall back to",
    outcome: "Fail, naming what came",
    spec: Spec.timeouts,
    when: ({ state, timer }) =>
      state.garbled !== undefined && timer === "silence" && !(state.phase === "probing" && mayFallBack(state)),
    decide: (input) => timedOut(input, "in time")
  },
  {
    id: "timer.sse-silent",
    given: "The HTTP+SSE stream names no endpoint in time",
    outcome: "Fail with the first refusal",
    spec: Spec.sse,
    when: ({ state, timer }) => state.beforeFallback !== null && timer === "silence" && state.phase === "handshaking",
    decide: ({ state }) => fail(state, state.beforeFallback as Failure.Failure)
  },
  {
    id: "timer.deadline",
    given: "The deadline passes",
    outcome: "Fail, naming what went unanswered",
    spec: Spec.timeouts,
    when: ({ timer }) => timer === "deadline",
    decide: (input) => timedOut(input, `within ${input.config.deadlineMs / 1000} s`)
  },
  {
    id: "timer.backoff",
    given: "A retry's wait is over",
    outcome: "Send it again",
    spec: Spec.http,
    when: ({ timer }) => timer === "backoff",
    decide: ({ state, to }) => ask(state, to.method, to.version)
  },
  {
    id: "timer.linger",
    given: "The second answer of a race does not come",
    outcome: "Decide by the first",
    spec: Spec.stdio,
    when: ({ timer }) => timer === "linger",
    decide: ({ state }) => alone(released(state))
  },
  {
    id: "timer.stream-silent",
    given: "Silence on a shared stream for the probe timeout",
    outcome: "Send initialize, and keep the probe open",
    spec: Spec.stdio,
    when: ({ state }) => onStream(state),
    decide: ({ state }) => race(state)
  },
  {
    id: "timer.initialized-silent",
    given: "Silence after notifications/initialized on HTTP",
    outcome: "The session is open",
    spec: Spec.handshake,
    when: ({ state }) => state.phase === "confirming",
    decide: ({ state }) => settleHeld(state)
  },
  {
    id: "timer.empty-gone",
    given:
      "The probe's reply is an empty event stream, and initialize is unanswered too, or a modern-only client has tried three times",
    outcome: "Fail, naming the stream",
    spec: Spec.timeouts,
    when: ({ state, isEmpty }) => state.phase === "racing" || (isEmpty && mayBeLegacy(state) && state.retries > 1),
    decide: (input) => timedOut(input, "in time")
  },
  {
    id: "timer.empty",
    given: "The probe has been sent twice, and its reply is an event stream that stays open and empty",
    outcome: "Let one initialize decide, and keep the probe open",
    spec: Spec.http,
    field: "A gateway opens the stream before its legacy server ignores the probe.",
    when: ({ state, isEmpty }) => isEmpty && mayFallBack(state) && state.retries > 0,
    decide: ({ state }) => race(state)
  },
  {
    id: "timer.http-silent",
    given: "Silence on HTTP",
    outcome: "Says nothing about the era: retry",
    spec: Spec.http,
    field: "Every legacy HTTP server answers a POST, so silence is a cold start or a lost packet.",
    when: ({ state, config }) => state.retries < config.retries,
    decide: ({ state, to }) => {
      const retrying = { ...state, retries: state.retries + 1 }
      if (to.method === "initialize") return ask(retrying, to.method, to.version)
      // The copy shares the first probe's ref, so whichever is answered first counts.
      const { state: next, commands } = enter(retrying, "probing", "silence", patienceMs(retrying, to.method))
      return { state: next, commands: [...commands, { _tag: "Send", ...to }] }
    }
  },
  {
    id: "timer.http-gone",
    given: "Silence on HTTP, with no retry left",
    outcome: "Fail",
    spec: Spec.timeouts,
    when: otherwise,
    decide: (input) => timedOut(input, `in ${input.state.retries + 1} tries`)
  }
]

interface Closed {
  readonly state: State
  readonly config: Config
  readonly fault: Fault
}

const mayRestart = ({ state, config }: Closed): boolean => config.traits.restartable && !state.restartedAfterExit

const afterExit = (state: State): State => ({ ...state, restartedAfterExit: true, tried: [] })

export const closeRules: ReadonlyArray<Rule<Closed, Move>> = [
  {
    id: "closed.denied",
    given: "The request that opens the stream gets 401, or 403 with a challenge",
    outcome: "Fail with the status and the challenge",
    spec: Spec.authorization,
    when: ({ fault: { http } }) => http?.status === 401 || http?.challenge !== undefined,
    decide: ({ state, fault }) => fail(state, Failure.denied(state.config, "the opening of a stream", fault))
  },
  {
    id: "closed.sse",
    given: "The HTTP+SSE stream cannot be opened, or ends",
    outcome: "Fail with the first refusal, and add why",
    spec: Spec.sse,
    when: ({ state }) => state.beforeFallback !== null,
    decide: ({ state, fault }) => {
      const refusal = state.beforeFallback as Failure.Failure
      return fail(state, { ...refusal, message: Failure.explain(`${refusal.message} HTTP+SSE failed too`, fault) })
    }
  },
  {
    id: "closed.unreachable",
    given: "The command does not start, or the connection is refused",
    outcome: "Fail at once",
    spec: Spec.exit,
    when: ({ fault }) => fault.kind === "unreachable",
    decide: ({ state, fault }) => fail(state, Failure.unreachable(fault))
  },
  {
    id: "closed.restart-modern",
    given:
      "The first exit, when the server has given a modern answer, legacy was only a stored verdict, or the client is modern-only",
    outcome: "Forget a stored verdict, restart and probe",
    spec: Spec.exit,
    when: (input) =>
      mayRestart(input) &&
      (!mayFallBack(input.state) || input.state.phase === "overtaking" || input.state.grounds === "stored"),
    decide: ({ state }) => {
      const modern = state.modern || state.phase === "overtaking"
      return forgetting(state, restart(probe({ ...afterExit(state), grounds: "chosen", modern })))
    }
  },
  {
    id: "closed.restart-legacy",
    given: "The first exit, when the server may be legacy",
    outcome: "Restart and open with initialize",
    spec: Spec.exit,
    field: "Some legacy servers exit on the probe, or on the line after it.",
    when: mayRestart,
    decide: ({ state }) => restart(initialize({ ...afterExit(state), grounds: "guess" }))
  },
  {
    id: "closed.gone",
    given: "A second exit, or a transport that cannot restart",
    outcome: "Fail with the exit code and the end of stderr",
    spec: Spec.exit,
    when: otherwise,
    decide: ({ state, fault }) =>
      fail(state, {
        _tag: "ConnectionFailed",
        message: Failure.explain(
          `The server went away${state.restartedAfterExit ? " twice" : ""} before a version was agreed`,
          fault,
          mayBeLegacy(state) ? "Some legacy servers exit on the probe; mode auto gets past that." : ""
        )
      })
  }
]
